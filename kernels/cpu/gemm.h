// One matrix product on one thread.
#pragma once

#include "kernels/cpu/crew.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/ir/dtype.h"

namespace tensord::kernels::cpu {

// A float32 running sum of millions of terms is off by a percent, so a longer k is cut into pieces
// that add up in double.
inline constexpr int64_t kLongestFloatSum = 4096;

// With so few rows on the left, `b` is read once, along its memory.
inline constexpr int64_t kFewRows = 6;
inline bool Streams(int64_t m, const Block& b) { return m <= kFewRows && b.stride == 1; }

// Takes a product of any size, with `c` row-major. Of each matrix's strides one is 1, and only k
// may be 0. It asks the crew whether to go on as it goes.
using GemmFunction = void (*)(const Product& product, Crew& crew);

GemmFunction FindGemm(ir::DType dtype);

}  // namespace tensord::kernels::cpu
