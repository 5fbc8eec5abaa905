// Elementwise operators, with a tensor on at least one side. As in NumPy, `/` gives floats and `%`
// has the sign of the divisor. `x += y` is `x = x + y`.
#pragma once

#include <utility>

#include "tensord/ops.h"
#include "tensord/tensor.h"

namespace tensord {

inline Tensor operator+(Tensor x) { return Positive(std::move(x)); }
inline Tensor operator-(Tensor x) { return Negative(std::move(x)); }
inline Tensor operator~(Tensor x) { return BitwiseInvert(std::move(x)); }

inline Tensor operator+(Operand a, Operand b) { return Add(std::move(a), std::move(b)); }
inline Tensor operator-(Operand a, Operand b) { return Subtract(std::move(a), std::move(b)); }
inline Tensor operator*(Operand a, Operand b) { return Multiply(std::move(a), std::move(b)); }
inline Tensor operator/(Operand a, Operand b) { return Divide(std::move(a), std::move(b)); }
inline Tensor operator%(Operand a, Operand b) { return Remainder(std::move(a), std::move(b)); }
inline Tensor operator&(Operand a, Operand b) { return BitwiseAnd(std::move(a), std::move(b)); }
inline Tensor operator|(Operand a, Operand b) { return BitwiseOr(std::move(a), std::move(b)); }
inline Tensor operator^(Operand a, Operand b) { return BitwiseXor(std::move(a), std::move(b)); }
inline Tensor operator<<(Operand a, Operand b) {
  return BitwiseLeftShift(std::move(a), std::move(b));
}
inline Tensor operator>>(Operand a, Operand b) {
  return BitwiseRightShift(std::move(a), std::move(b));
}
inline Tensor operator==(Operand a, Operand b) { return Equal(std::move(a), std::move(b)); }
inline Tensor operator!=(Operand a, Operand b) { return NotEqual(std::move(a), std::move(b)); }
inline Tensor operator<(Operand a, Operand b) { return Less(std::move(a), std::move(b)); }
inline Tensor operator<=(Operand a, Operand b) { return LessEqual(std::move(a), std::move(b)); }
inline Tensor operator>(Operand a, Operand b) { return Greater(std::move(a), std::move(b)); }
inline Tensor operator>=(Operand a, Operand b) { return GreaterEqual(std::move(a), std::move(b)); }

inline Tensor& operator+=(Tensor& x, Operand y) { return x = x + std::move(y); }
inline Tensor& operator-=(Tensor& x, Operand y) { return x = x - std::move(y); }
inline Tensor& operator*=(Tensor& x, Operand y) { return x = x * std::move(y); }
inline Tensor& operator/=(Tensor& x, Operand y) { return x = x / std::move(y); }
inline Tensor& operator%=(Tensor& x, Operand y) { return x = x % std::move(y); }
inline Tensor& operator&=(Tensor& x, Operand y) { return x = x & std::move(y); }
inline Tensor& operator|=(Tensor& x, Operand y) { return x = x | std::move(y); }
inline Tensor& operator^=(Tensor& x, Operand y) { return x = x ^ std::move(y); }
inline Tensor& operator<<=(Tensor& x, Operand y) { return x = x << std::move(y); }
inline Tensor& operator>>=(Tensor& x, Operand y) { return x = x >> std::move(y); }

}  // namespace tensord
