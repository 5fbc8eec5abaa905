// Launches of the skeletons that have no program, and so take no part in fusion.
#pragma once

#include <vector>

#include "server/plan/kernel_builder.h"

namespace tensord::plan {

Launch SpecialLaunch(const Placed& placed, NodeId id, std::vector<Check>& checks);
Launch ScatterAddLaunch(const Placed& placed, NodeId id);

}  // namespace tensord::plan
