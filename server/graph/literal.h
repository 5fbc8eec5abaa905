// Numbers that come with no dtype, and the rules by which dtypes combine. Both follow NumPy 2.
#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <variant>

#include "kernels/ir/dtype.h"

namespace tensord::graph {

using Literal = std::variant<bool, int64_t, uint64_t, double, std::complex<double>>;

std::string ToString(const Literal& literal);
// Rejects a complex one.
double ToDouble(const Literal& literal);
std::complex<double> ToComplex(const Literal& literal);
inline bool IsFloat(const Literal& literal) { return std::holds_alternative<double>(literal); }
inline bool IsComplex(const Literal& literal) {
  return std::holds_alternative<std::complex<double>>(literal);
}

// False only for a number outside an integer dtype's range.
bool Fits(const Literal& literal, ir::DType dtype);
// The bytes of the literal as a `dtype` that is not complex. Rejects one that does not fit.
uint64_t Encode(const Literal& literal, ir::DType dtype);

// bool, int64 (uint64 past its range), float32 or complex64.
ir::DType DefaultDType(const Literal& literal);

ir::DType Promote(ir::DType left, ir::DType right);
// A literal widens a dtype only if it is of a higher kind: bool, then integer, then float, then
// complex.
ir::DType Promote(ir::DType dtype, const Literal& literal);

}  // namespace tensord::graph
