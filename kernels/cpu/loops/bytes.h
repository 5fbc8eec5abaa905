// The inner loops of the byte kernels. No address needs to be aligned.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ir/dtype.h"

namespace tensord::kernels::cpu {

enum class Sought : uint8_t { kZero, kDifference, kEither };

// How many bytes come before the first such place; `count` if there is none. A zero is one of
// `a`, and the search for that alone does not read `b`.
using SeekLoop = int64_t (*)(const std::byte* a, const std::byte* b, int64_t count);
SeekLoop FindSeek(Sought sought);

// Stores as StreamCopy does.
void StreamFill(std::byte* to, std::byte value, int64_t bytes);

// The sum of integers, wrapped to 64 bits.
using TotalLoop = uint64_t (*)(const std::byte* x, int64_t count);
TotalLoop FindTotal(ir::DType dtype);

}  // namespace tensord::kernels::cpu
