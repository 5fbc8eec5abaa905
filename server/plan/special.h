// Launches of the skeletons that have no program, and so take no part in fusion.
#pragma once

#include "server/plan/kernel_builder.h"

namespace tensord::plan {

Launch SpecialLaunch(const Placed& placed, NodeId id);
Launch ScatterAddLaunch(const Placed& placed, NodeId id);

}  // namespace tensord::plan
