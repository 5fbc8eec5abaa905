// The launches of a skeleton that shares them. Their recipes have no passes of their own.
#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "kernels/emit/recipe.h"

namespace tensord::kernels::emit {

// The pass that runs them all, as Stream::LaunchTogether has them. Its constants are the whole of
// its parameter.
Pass SharedPass(std::span<const LaunchArgs> launches,
                absl::FunctionRef<uint64_t(MemoryRange)> address_of);

}  // namespace tensord::kernels::emit
