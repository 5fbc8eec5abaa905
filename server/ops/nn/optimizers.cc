// Each result is an update of one of the first operands, and so one pass over memory, in place.
#include <cmath>

#include "server/graph/subgraph.h"
#include "server/ops/nn/family.h"
#include "server/ops/nn/shared.h"

namespace tensord::ops {
namespace {

// The parameter and its `slots`, in one type; the gradient, of that shape but widened; and then the
// `numbers`, widened too.
Values UpdateOperands(const Call& call, std::initializer_list<std::string_view> slots,
                      std::initializer_list<std::string_view> numbers) {
  const Value parameter = call.Input("parameter");
  Values operands = {parameter};
  for (const auto name : slots) operands.push_back(Broadcast(call.Input(name), parameter.shape()));
  const DType wide = IsHalf(call.dtype()) ? DType::kFloat32 : call.dtype();
  operands.push_back(Broadcast(call.Input("gradient", wide), parameter.shape()));
  for (const auto name : numbers) operands.push_back(call.Input(name, wide));
  return operands;
}

// Outside a program each update would fail on its own, and leave half a step. A call fails whole.
Values AsOneStep(const Call& call, const Values& operands,
                 Values (*step)(const Call&, const Values&)) {
  if (call.traces() == nullptr) return step(call, operands);
  graph::Body body(call.graph());
  const Values results = step(call, body.Import(operands));
  return graph::Invoke(call.graph(), body.Finish(results), operands);
}

// A number that is worked out once for all the elements of x.
Value Coefficient(Value number, Value x) { return Broadcast(number, x.shape()); }

Value Overwrite(Value old, Value next) {
  return Update(old, Cast(next, old.dtype()), WholeOf(old));
}

Values SgdStep(const Call& call, const Values& operands) {
  const Value parameter = operands[0];
  const Value old_velocity = operands[1];
  Value gradient = operands[2];
  const Value weights = Widen(parameter);
  const Value rate = Coefficient(operands[3], weights);
  const double momentum = NotNegative(call, "momentum");
  if (const double decay = NotNegative(call, "weight_decay"); decay > 0) {
    gradient = weights * decay + gradient;
  }
  const Value velocity = Overwrite(old_velocity, Widen(old_velocity) * momentum + gradient);
  Value direction = Widen(velocity);
  if (call.Bool("nesterov")) direction = direction * momentum + gradient;
  return {Overwrite(parameter, weights - direction * rate), velocity};
}

Values SgdUpdate(Call& call) {
  return AsOneStep(call, UpdateOperands(call, {"velocity"}, {"lr"}), SgdStep);
}

double Beta(const Call& call, std::string_view name) {
  const double beta = Fraction(call, name);
  if (beta == 1) Reject(ErrorKind::kValue, "{} must be below 1", name);
  return beta;
}

Values AdamStep(const Call& call, const Values& operands) {
  const Value parameter = operands[0];
  const Value old_mean = operands[1];
  const Value old_variance = operands[2];
  Value gradient = operands[3];
  const Value rate = operands[4];
  const Value step = operands[5];
  Value weights = Widen(parameter);
  const double beta1 = Beta(call, "beta1");
  const double beta2 = Beta(call, "beta2");
  const double eps = NotNegative(call, "eps");
  const double decay = NotNegative(call, "weight_decay");

  // Averages that start at 0 fall short by 1 - beta^step. In this form nothing cancels.
  const auto reached = [&](double beta) { return -Map(ScalarOp::kExpm1, {step * std::log(beta)}); };
  const Value stride = Coefficient(rate / reached(beta1), weights);
  const Value correction = Coefficient(1 / Sqrt(reached(beta2)), weights);

  if (decay > 0 && call.Bool("decoupled")) {
    weights = weights * Coefficient(1 - rate * decay, weights);
  } else if (decay > 0) {
    gradient = weights * decay + gradient;
  }
  const Value mean = Overwrite(old_mean, Widen(old_mean) * beta1 + gradient * (1 - beta1));
  const Value variance =
      Overwrite(old_variance, Widen(old_variance) * beta2 + gradient * (1 - beta2) * gradient);
  const Value spread = Sqrt(Widen(variance)) * correction + eps;
  return {Overwrite(parameter, weights - Widen(mean) / spread * stride), mean, variance};
}

Values AdamUpdate(Call& call) {
  return AsOneStep(call, UpdateOperands(call, {"mean", "variance"}, {"lr", "step"}), AdamStep);
}

constexpr Op kOps[] = {
    {"sgd_update(parameter: floating, velocity: assigned, gradient: assigned, lr: assigned, "
     "momentum: float = 0.9, nesterov: bool = false, weight_decay: float = 0.0)",
     "The next parameter and velocity of gradient descent with momentum. The velocity starts at 0.",
     ShapeRule::kLikeFirst, SgdUpdate, 2},
    {"adam_update(parameter: floating, mean: assigned, variance: assigned, gradient: assigned, "
     "lr: assigned, step: index, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, "
     "weight_decay: float = 0.0, decoupled: bool = false)",
     "The next parameter, mean and variance of Adam, or with decoupled of AdamW. The mean and the "
     "variance start at 0, and step counts from 1.",
     ShapeRule::kLikeFirst, AdamUpdate, 3},
};

}  // namespace

std::span<const Op> OptimizerOps() { return kOps; }

}  // namespace tensord::ops
