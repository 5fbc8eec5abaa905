// The inner loops of the byte kernels. No address needs to be aligned.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ir/dtype.h"

namespace tensord::kernels::cpu {

enum class Sought : uint8_t { kZero, kDifference, kEither };

// How many elements come before the first such place; `count` if there is none. A zero is one of
// `a`, and the search for that alone does not read `b`.
using SeekLoop = int64_t (*)(const std::byte* a, const std::byte* b, int64_t count);
SeekLoop FindSeek(Sought sought, int element_size);

// Repeats the 8 bytes of `pattern`. With `streams`, it stores as StreamCopy does.
void FillBytes(std::byte* to, uint64_t pattern, int64_t bytes, bool streams);

// The sum of integers, wrapped to 64 bits.
using TotalLoop = uint64_t (*)(const std::byte* x, int64_t count);
TotalLoop FindTotal(ir::DType dtype);

}  // namespace tensord::kernels::cpu
