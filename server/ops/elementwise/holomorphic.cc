#include "server/ops/elementwise/holomorphic.h"

#include "kernels/ir/check.h"
#include "server/graph/derivatives.h"
#include "server/graph/gradient.h"
#include "server/ops/elementwise/complex_math.h"
#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

complex::Parts ComplexFormula(ScalarOp op, std::span<const Value> operands) {
  const complex::Parts z = complex::Split(operands[0]);
  // clang-format off
  switch (op) {
    using enum ScalarOp;
    case kExp: return complex::Exp(z);
    case kExpm1: return complex::Expm1(z);
    case kLog: return complex::Log(z);
    case kLog1p: return complex::Log1p(z);
    case kLog2: return complex::Log2(z);
    case kLog10: return complex::Log10(z);
    case kSqrt: return complex::Sqrt(z);
    case kSin: return complex::Sin(z);
    case kCos: return complex::Cos(z);
    case kTan: return complex::Tan(z);
    case kSinh: return complex::Sinh(z);
    case kCosh: return complex::Cosh(z);
    case kTanh: return complex::Tanh(z);
    case kAsin: return complex::Asin(z);
    case kAcos: return complex::Acos(z);
    case kAtan: return complex::Atan(z);
    case kAsinh: return complex::Asinh(z);
    case kAcosh: return complex::Acosh(z);
    case kAtanh: return complex::Atanh(z);
    default: TENSORD_CHECK(op == kPower);
  }
  // clang-format on
  return complex::Power(z, complex::Split(operands[1]));
}

// The gradient times the conjugate of each derivative.
Values HolomorphicGradients(const graph::Pullback& pullback) {
  const auto op = static_cast<ScalarOp>(pullback.parameters[0]);
  Values gradients;
  for (size_t input = 0; input < pullback.operands.size(); ++input) {
    gradients.push_back(Conj(TimesDerivative(Conj(pullback.gradient), pullback.result, op,
                                             pullback.operands, input, Holomorphic)));
  }
  return gradients;
}

}  // namespace

Value Holomorphic(ScalarOp op, std::initializer_list<Value> operands) {
  return WithGradient(ComplexFormula(op, operands).Join(), operands, HolomorphicGradients,
                      {static_cast<int64_t>(op)});
}

}  // namespace tensord::ops
