// Rounding up, for an `a` that is not negative and a `b` that is positive.
#pragma once

#include <cstdint>

namespace tensord::kernels {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

}  // namespace tensord::kernels
