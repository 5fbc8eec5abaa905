#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

// A map with a transposed argument would use one element of each cache line that it fetches. This
// renumbers its elements so that each tile is a patch, with runs of memory for every argument, and
// calls visit(geometry, elements in a patch) for the middle and for each ragged edge. It returns
// false, and calls nothing, for a map that has no need of it.
bool ForEachPatchwork(const Geometry& map, absl::FunctionRef<void(const Geometry&, int64_t)> visit);

}  // namespace tensord::kernels::cpu
