// Arithmetic between an integer value and a plain number, for formulas that take rows apart.
#pragma once

#include "server/ops/formula.h"

namespace tensord::ops {

inline Value operator+(Value x, int64_t n) { return x + Like(x, n); }
inline Value operator-(Value x, int64_t n) { return x - Like(x, n); }
inline Value operator*(Value x, int64_t n) { return x * Like(x, n); }
inline Value operator&(Value x, int64_t n) { return x & Like(x, n); }
inline Value operator<<(Value x, Value bits) { return Map(ScalarOp::kShiftLeft, {x, bits}); }
inline Value operator>>(Value x, Value bits) { return Map(ScalarOp::kShiftRight, {x, bits}); }
inline Value operator<<(Value x, int64_t bits) { return x << Like(x, bits); }
inline Value operator>>(Value x, int64_t bits) { return x >> Like(x, bits); }
inline Value FloorDivide(Value x, Value y) { return Map(ScalarOp::kFloorDivide, {x, y}); }

inline Value AtLeast(Value x, int64_t n) { return Maximum(x, Like(x, n)); }
inline Value AtMost(Value x, int64_t n) { return Minimum(x, Like(x, n)); }
inline Value Is(Value x, int64_t n) { return Equal(x, Like(x, n)); }
inline Value IsBetween(Value x, int64_t least, int64_t greatest) {
  return LessEqual(Like(x, least), x) & LessEqual(x, Like(x, greatest));
}
// x where the condition holds, and 0 elsewhere.
inline Value OnlyWhere(Value condition, Value x) { return Select(condition, x, Like(x, false)); }

}  // namespace tensord::ops
