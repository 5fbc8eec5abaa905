#include "server/graph/gradient.h"
#include "server/ops/elementwise/family.h"
#include "server/ops/elementwise/holomorphic.h"

namespace tensord::ops {
namespace {

using enum ScalarOp;

template <ScalarOp kOp>
Values Function(Call& call) {
  const Value x = call.Input("x", InexactDType(call));
  return {ir::IsComplex(x.dtype()) ? Holomorphic(kOp, {x}) : Map(kOp, {x})};
}

template <Value (*kFormula)(Value, Value)>
Values OfTwoFloats(Call& call) {
  const DType dtype = InexactDType(call);
  const auto [x1, x2] = Operands(call, dtype);
  return {Cast(kFormula(Widen(x1), Widen(x2)), dtype)};
}

Values ErrorFunction(Call& call) { return {Map(kErf, {call.Input("x", InexactDType(call))})}; }

Value LogAddExp(Value x1, Value x2) {
  // Equal infinities have no difference.
  const Value gap = Select(Equal(x1, x2), 0, Abs(x1 - x2));
  // The formula has kinks at equal arguments, which cancel.
  const auto rule = [](const graph::Pullback& pullback) -> Values {
    const Value a = pullback.operands[0];
    const Value b = pullback.operands[1];
    const Value lead = Select(Equal(a, b) & IsInf(a), 0, a - b);
    const auto share = [&](Value lag) { return Exp(-LogAddExp(ZerosLike(lag), lag)); };
    return {pullback.gradient * share(-lead), pullback.gradient * share(lead)};
  };
  return WithGradient(Maximum(x1, x2) + Log1p(Exp(-gap)), {x1, x2}, rule);
}

constexpr Op kOps[] = {
    Elementwise("exp(x: any)", "e to the power x.", Function<kExp>),
    Elementwise("expm1(x: any)", "exp(x) - 1, accurate for x near 0.", Function<kExpm1>),
    Elementwise("log(x: any)",
                "The natural logarithm of x. A complex one has its imaginary part in [-pi, pi].",
                Function<kLog>),
    Elementwise("log1p(x: any)", "log(1 + x), accurate for x near 0.", Function<kLog1p>),
    Elementwise("log2(x: any)", "The logarithm of x to base 2.", Function<kLog2>),
    Elementwise("log10(x: any)", "The logarithm of x to base 10.", Function<kLog10>),
    Elementwise("logaddexp(x1: ordered, x2: ordered)",
                "log(exp(x1) + exp(x2)), with no overflow on the way.", OfTwoFloats<LogAddExp>),
    Elementwise("sqrt(x: any)",
                "The square root of x; NaN for a negative real number. A complex one lies in the "
                "right half-plane.",
                Function<kSqrt>),
    Elementwise("hypot(x1: ordered, x2: ordered)",
                "sqrt(x1 * x1 + x2 * x2), with no overflow or underflow on the way.",
                OfTwoFloats<Hypot>),

    Elementwise("sin(x: any)", "The sine of x, in radians.", Function<kSin>),
    Elementwise("cos(x: any)", "The cosine of x, in radians.", Function<kCos>),
    Elementwise("tan(x: any)", "The tangent of x, in radians.", Function<kTan>),
    Elementwise("asin(x: any)", "The inverse sine of x, with its real part in [-pi/2, pi/2].",
                Function<kAsin>),
    Elementwise("acos(x: any)", "The inverse cosine of x, with its real part in [0, pi].",
                Function<kAcos>),
    Elementwise("atan(x: any)", "The inverse tangent of x, with its real part in [-pi/2, pi/2].",
                Function<kAtan>),
    Elementwise("atan2(x1: ordered, x2: ordered)",
                "The angle of the point with y = x1 and x = x2, in [-pi, pi].", OfTwoFloats<Atan2>),

    Elementwise("sinh(x: any)", "The hyperbolic sine of x.", Function<kSinh>),
    Elementwise("cosh(x: any)", "The hyperbolic cosine of x.", Function<kCosh>),
    Elementwise("tanh(x: any)", "The hyperbolic tangent of x.", Function<kTanh>),
    Elementwise("asinh(x: any)", "The inverse hyperbolic sine of x.", Function<kAsinh>),
    Elementwise("acosh(x: any)",
                "The inverse hyperbolic cosine of x, with a real part that is not negative.",
                Function<kAcosh>),
    Elementwise("atanh(x: any)", "The inverse hyperbolic tangent of x.", Function<kAtanh>),

    Elementwise("erf(x: ordered)", "The error function of x.", ErrorFunction),
};

}  // namespace

std::span<const Op> TranscendentalOps() { return kOps; }

}  // namespace tensord::ops
