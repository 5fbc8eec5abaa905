#include <cmath>
#include <cstdlib>

#include "server/graph/gradient.h"
#include "server/ops/elementwise/complex_math.h"
#include "server/ops/elementwise/family.h"
#include "server/ops/elementwise/holomorphic.h"

namespace tensord::ops {
namespace {

// Up to here a complex power is multiplied out, as in NumPy, so that (1+1j)^4 is exactly -4.
constexpr double kMostFactors = 100;

Value Identity(Value x) { return x; }
Value Square(Value x) { return x * x; }

Value Magnitude(Value x) { return IsSigned(x.dtype()) || IsInexact(x.dtype()) ? Abs(x) : x; }

// Only a change across its direction turns a complex sign.
Values ComplexSignGradient(const graph::Pullback& pullback) {
  const Value sign = pullback.result;
  const Value size = Abs(pullback.operands[0]);
  const Value turn = Imag(Conj(sign) * pullback.gradient) / Select(Equal(size, 0), 1, size);
  return {Complex(-Imag(sign) * turn, Real(sign) * turn)};
}

Value Sign(Value x) {
  if (ir::IsComplex(x.dtype())) {
    return WithGradient(complex::Sign(complex::Split(x)).Join(), {x}, ComplexSignGradient);
  }
  if (IsUnsigned(x.dtype())) return Minimum(x, Like(x, 1.0));
  const Value wide = Widen(x);
  return StopGradient(Cast(Select(wide > 0, 1, Select(wide < 0, -1, Abs(wide))), x.dtype()));
}

Values Divide(Call& call) {
  const DType dtype = QuotientDType(call.dtype());
  return {call.Input("x1", dtype) / call.Input("x2", dtype)};
}

Values Reciprocal(Call& call) { return {1 / call.Input("x", QuotientDType(call.dtype()))}; }

Values FloorDivide(Call& call) {
  const auto [x1, x2] = Operands(call, call.dtype());
  const Value quotient = Map(ScalarOp::kFloorDivide, {x1, x2});
  if (IsInteger(call.dtype())) return {quotient};
  // Here the standard prefers floor(x1 / x2) to Python's rule, by which inf // 2 is NaN.
  return {StopGradient(Select(IsInf(x1) | IsInf(x2), x1 / x2, quotient))};
}

Value RepeatedProduct(Value x, int count) {
  if (count == 1) return x;
  const Value even = Square(RepeatedProduct(x, count / 2));
  return count % 2 == 0 ? even : even * x;
}

Value ComplexPower(Call& call) {
  const auto [base, exponent] = Operands(call, call.dtype());
  const auto* literal = std::get_if<Literal>(&call.Raw("x2"));
  if (literal != nullptr && graph::ToComplex(*literal).imag() == 0) {
    const double power = graph::ToComplex(*literal).real();
    if (power == 0.5) return Holomorphic(ScalarOp::kSqrt, {base});
    if (power != 0 && power == std::trunc(power) && std::abs(power) <= kMostFactors) {
      return RepeatedProduct(power > 0 ? base : 1 / base, static_cast<int>(std::abs(power)));
    }
  }
  return Holomorphic(ScalarOp::kPower, {base, exponent});
}

Values Power(Call& call) {
  if (ir::IsComplex(call.dtype())) return {ComplexPower(call)};
  const Value base = call.Input("x1");
  if (const auto* literal = std::get_if<Literal>(&call.Raw("x2"))) {
    const double exponent = graph::ToDouble(*literal);
    if (exponent == 2) return {Square(base)};
    if (exponent < 0 && IsInteger(base.dtype())) {
      Reject(ErrorKind::kValue,
             "cannot raise {} to the negative power {}: cast it to a float first",
             ToString(base.type()), exponent);
    }
  }
  return {Map(ScalarOp::kPower, {base, call.Input("x2")})};
}

template <ScalarOp kOp>
Value Rounded(Value x) {
  if (ir::IsComplex(x.dtype())) return Complex(Map(kOp, {Real(x)}), Map(kOp, {Imag(x)}));
  return IsFloating(x.dtype()) ? Map(kOp, {x}) : x;
}

constexpr Op kOps[] = {
    Elementwise("add(x1: any, x2: any)", "x1 + x2. Integers wrap.",
                Binary<ScalarOp::kAdd, ScalarOp::kOr>),
    Elementwise("subtract(x1: numeric, x2: numeric)", "x1 - x2.", Binary<ScalarOp::kSubtract>),
    Elementwise("multiply(x1: any, x2: any)", "x1 * x2.",
                Binary<ScalarOp::kMultiply, ScalarOp::kAnd>),
    Elementwise("divide(x1: any, x2: any)", "x1 / x2; float64 for integers.", Divide),
    Elementwise("floor_divide(x1: real, x2: real)",
                "x1 / x2, rounded down. An integer divided by 0 is 0, and the least one divided by "
                "-1 is itself.",
                FloorDivide),
    Elementwise("remainder(x1: real, x2: real)",
                "x1 modulo x2, with the sign of x2. An integer modulo 0 is 0.",
                Binary<ScalarOp::kRemainder>),
    Elementwise("pow(x1: numeric, x2: numeric)",
                "x1 to the power x2; for complex numbers, exp(x2 * log(x1)). For integers a "
                "negative literal is an error, and a negative element gives the real result, "
                "truncated.",
                Power),
    Elementwise("square(x: numeric)", "x * x.", Apply<Square>),
    Elementwise("reciprocal(x: any)", "1 / x; float64 for integers.", Reciprocal),
    Elementwise("positive(x: numeric)", "+x, which is x.", Apply<Identity>),
    Elementwise("negative(x: numeric)", "-x.", Unary<ScalarOp::kNegate>),
    Elementwise("abs(x: any)", "The absolute value of x; of a complex number, its real magnitude.",
                Apply<Magnitude>),
    Elementwise("sign(x: numeric)",
                "-1, 0 or 1 by the sign of x, and NaN for NaN. For a complex number, x / abs(x), "
                "or 0 for 0.",
                Apply<Sign>),

    Elementwise("floor(x: ordered)", "x rounded down to a whole number, in the same dtype.",
                Apply<Rounded<ScalarOp::kFloor>>),
    Elementwise("ceil(x: ordered)", "x rounded up to a whole number, in the same dtype.",
                Apply<Rounded<ScalarOp::kCeil>>),
    Elementwise("trunc(x: ordered)", "x rounded toward 0 to a whole number, in the same dtype.",
                Apply<Rounded<ScalarOp::kTrunc>>),
    Elementwise("round(x: any)",
                "The whole number nearest to x, in the same dtype; of two, the even one. Each part "
                "of a complex number is rounded.",
                Apply<Rounded<ScalarOp::kRound>>),
};

}  // namespace

std::span<const Op> ArithmeticOps() { return kOps; }

}  // namespace tensord::ops
