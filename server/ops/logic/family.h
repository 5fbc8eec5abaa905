// The parts of the family "logic": one file each.
#pragma once

#include <span>

#include "server/ops/op.h"

namespace tensord::ops {

std::span<const Op> GateOps();
std::span<const Op> WiringOps();
std::span<const Op> AutomatonOps();
std::span<const Op> CircuitOps();

}  // namespace tensord::ops
