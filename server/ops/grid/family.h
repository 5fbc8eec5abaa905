// The parts of the family "grid": one file each.
#pragma once

#include <span>

#include "server/ops/op.h"

namespace tensord::ops {

std::span<const Op> ItemOps();
std::span<const Op> BatchOps();
std::span<const Op> ItemTensorOps();

}  // namespace tensord::ops
