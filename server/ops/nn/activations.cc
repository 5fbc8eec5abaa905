// Each works in at least 32 bits and rounds once, and has its limits at the infinities.
#include <numbers>

#include "server/ops/nn/family.h"
#include "server/ops/nn/shared.h"

namespace tensord::ops {
namespace {

using graph::Pullback;

// Past these a gate is exactly 0 or 1, even in float64. Stopping there keeps 0 * infinity away.
constexpr double kSigmoidReach = 800;
constexpr double kGeluReach = 40;

constexpr double kInverseSqrt2 = std::numbers::sqrt2 / 2;
constexpr double kNormalPeak = std::numbers::inv_sqrtpi * kInverseSqrt2;
// The approximate gate is sigmoid(kLinearTerm * x + kCubicTerm * x^3), since
// (1 + tanh(u)) / 2 = sigmoid(2u).
constexpr double kLinearTerm = 4 * kNormalPeak;
constexpr double kCubicTerm = kLinearTerm * 0.044715;

Value AtLeast(Value x, double least) { return Maximum(x, Like(x, least)); }
Value Within(Value x, double reach) { return Minimum(AtLeast(x, -reach), Like(x, reach)); }

// The rule reads the result, so x need not be stored.
Values Relu(Call& call) {
  const Value x = call.Input("x");
  return {WithGradient(Maximum(x, Like(x, false)), {x}, [](const Pullback& pullback) {
    const Value y = pullback.result;
    return Values{Select(LessEqual(y, Like(y, false)), 0, pullback.gradient)};
  })};
}

Value Silu(Value x) {
  const Value low = AtLeast(x, -kSigmoidReach);
  return WithGradient(low / (Exp(-low) + 1), {x}, [](const Pullback& pullback) {
    const Value near = Within(pullback.operands[0], kSigmoidReach);
    const Value gate = Sigmoid(near);
    return Values{pullback.gradient * gate * (near * (1 - gate) + 1)};
  });
}

Value Softplus(Value x) {
  const Value y = AtLeast(x, 0) + Map(ScalarOp::kLog1p, {Exp(-Abs(x))});
  return WithGradient(y, {x}, [](const Pullback& pullback) {
    return Values{pullback.gradient * Sigmoid(pullback.operands[0])};
  });
}

Value NormalShare(Value x) { return Map(ScalarOp::kErf, {x * kInverseSqrt2}) * 0.5 + 0.5; }

Value ExactGelu(Value x) {
  const Value low = AtLeast(x, -kGeluReach);
  return WithGradient(NormalShare(low) * low, {x}, [](const Pullback& pullback) {
    const Value near = Within(pullback.operands[0], kGeluReach);
    const Value density = Exp(near * near * -0.5) * kNormalPeak;
    return Values{pullback.gradient * (NormalShare(near) + near * density)};
  });
}

Value TanhGelu(Value x) {
  const Value low = AtLeast(x, -kGeluReach);
  const Value y = low / (Exp((low * low * -kCubicTerm - kLinearTerm) * low) + 1);
  return WithGradient(y, {x}, [](const Pullback& pullback) {
    const Value near = Within(pullback.operands[0], kGeluReach);
    const Value cubic = near * near * kCubicTerm;
    const Value gate = Sigmoid((cubic + kLinearTerm) * near);
    const Value steepness = cubic * 3 + kLinearTerm;
    return Values{pullback.gradient * gate * (near * steepness * (1 - gate) + 1)};
  });
}

template <Value (*kFunction)(Value)>
Values Activation(Call& call) {
  return {Cast(kFunction(Widen(call.Input("x"))), call.dtype())};
}

Values Gelu(Call& call) {
  const bool exact = call.Choice("approximate") == "none";
  return exact ? Activation<ExactGelu>(call) : Activation<TanhGelu>(call);
}

// The shift keeps Exp finite, and cancels out.
Value Shifted(Value x, int axis) { return x - Reduce(ReduceOp::kMax, x, {axis}); }

Value Softmax(Value x, int axis) {
  const Value weights = Exp(Shifted(x, axis));
  const auto rule = [](const Pullback& pullback) {
    const Value y = pullback.result;
    const Value expected = Reduce(ReduceOp::kSum, pullback.gradient * y, pullback.parameters);
    return Values{y * (pullback.gradient - expected)};
  };
  return WithGradient(weights * (1 / Reduce(ReduceOp::kSum, weights, {axis})), {x}, rule, {axis});
}

template <Value (*kFunction)(Value, int)>
Values AlongAxis(Call& call) {
  const Value x = call.Input("x");
  const int axis = call.Axis("axis", x);
  return {x.type().size() == 0 ? x : Cast(kFunction(Widen(x), axis), x.dtype())};
}

constexpr Op kOps[] = {
    {"relu(x: real)", "x where it is positive or NaN, and 0 elsewhere.", ShapeRule::kBroadcast,
     Relu},
    {"sigmoid(x: floating)", "1 / (1 + exp(-x)).", ShapeRule::kBroadcast, Activation<Sigmoid>},
    {"silu(x: floating)", "x * sigmoid(x).", ShapeRule::kBroadcast, Activation<Silu>},
    {"softplus(x: floating)", "log(1 + exp(x)), with no overflow on the way.",
     ShapeRule::kBroadcast, Activation<Softplus>},
    {"gelu(x: floating, approximate: none|tanh = none)",
     "x times the standard normal distribution function of x, or GPT-2's approximation of that.",
     ShapeRule::kBroadcast, Gelu},
    {"softmax(x: floating, axis: int = -1)", "exp(x), scaled so that it sums to 1 along axis.",
     ShapeRule::kAlongAxis, AlongAxis<Softmax>},
    {"log_softmax(x: floating, axis: int = -1)",
     "The logarithm of the softmax of x along axis, with no underflow on the way.",
     ShapeRule::kAlongAxis, AlongAxis<LogSoftmax>},
};

}  // namespace

Value Sigmoid(Value x) {
  return WithGradient(1 / (Exp(-x) + 1), {x}, [](const Pullback& pullback) {
    return Values{pullback.gradient * pullback.result * (1 - pullback.result)};
  });
}

Value LogSoftmax(Value x, int axis) {
  const Value shifted = Shifted(x, axis);
  const auto rule = [](const Pullback& pullback) {
    const Value total = Reduce(ReduceOp::kSum, pullback.gradient, pullback.parameters);
    return Values{pullback.gradient - Exp(pullback.result) * total};
  };
  const Value y = shifted - Log(Reduce(ReduceOp::kSum, Exp(shifted), {axis}));
  return WithGradient(y, {x}, rule, {axis});
}

std::span<const Op> ActivationOps() { return kOps; }

}  // namespace tensord::ops
