// Shorthand for formulas on real numbers. A plain number takes the dtype of the value beside it.
#pragma once

#include <limits>

#include "server/ops/formula.h"

namespace tensord::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline Value operator+(Value a, double b) { return a + Like(a, b); }
inline Value operator-(Value a, double b) { return a - Like(a, b); }
inline Value operator*(Value a, double b) { return a * Like(a, b); }
inline Value operator-(double a, Value b) { return Like(b, a) - b; }
inline Value operator/(double a, Value b) { return Like(b, a) / b; }
inline Value operator<(Value a, double b) { return Less(a, Like(a, b)); }
inline Value operator>(Value a, double b) { return Less(Like(a, b), a); }
inline Value Equal(Value a, double b) { return Equal(a, Like(a, b)); }
inline Value Select(Value condition, double if_true, Value if_false) {
  return Select(condition, Like(if_false, if_true), if_false);
}

inline Value Expm1(Value x) { return Map(ScalarOp::kExpm1, {x}); }
inline Value Log1p(Value x) { return Map(ScalarOp::kLog1p, {x}); }
inline Value Sin(Value x) { return Map(ScalarOp::kSin, {x}); }
inline Value Cos(Value x) { return Map(ScalarOp::kCos, {x}); }
inline Value Atan2(Value y, Value x) { return Map(ScalarOp::kAtan2, {y, x}); }
inline Value Hypot(Value x, Value y) { return Map(ScalarOp::kHypot, {x, y}); }

// The rest is for floats.
inline Value IsInf(Value x) { return Equal(Abs(Widen(x)), kInfinity); }
inline Value IsFinite(Value x) { return Abs(Widen(x)) < kInfinity; }

inline Value BitsOf(Value x) { return Bitcast(x, ir::UnsignedOfSize(SizeOf(x.dtype()))); }
inline uint64_t SignMask(Value x) { return uint64_t{1} << (8 * SizeOf(x.dtype()) - 1); }

inline Value SignBit(Value x) {
  const Value bits = BitsOf(x);
  return LessEqual(Like(bits, SignMask(x)), bits);
}

inline Value CopySign(Value size, Value sign) {
  const Value bits = BitsOf(size);
  const Value differing = (bits ^ BitsOf(sign)) & Like(bits, SignMask(size));
  return Bitcast(bits ^ differing, size.dtype());
}

}  // namespace tensord::ops
