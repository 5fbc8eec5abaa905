#include "server/ops/nn/family.h"
#include "server/ops/nn/shared.h"

namespace tensord::ops {
namespace {

Value Total(Value x) {
  ir::Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) axes.push_back(axis);
  return Reshape(axes.empty() ? x : Reduce(ReduceOp::kSum, x, axes), {});
}

// As the attribute `reduction` says. A mean is over `count` of the losses.
Value Combine(const Call& call, Value losses, Value count) {
  const std::string_view reduction = call.Choice("reduction");
  if (reduction != "none") losses = Total(losses);
  return Cast(reduction == "mean" ? losses / Cast(count, losses.dtype()) : losses, call.dtype());
}

Value RequireTarget(const Call& call, const Shape& shape) {
  const Value target = call.Input("target");
  if (target.shape() != shape) {
    Reject(ErrorKind::kValue, "for x {} the target must have the shape {}, but got {}",
           ToString(call.Input("x").type()), ToString(shape), ToString(target.type()));
  }
  return target;
}

// The probabilities less the wanted ones, in one pass over the logarithms.
Values CrossEntropyRule(const graph::Pullback& pullback) {
  const Value logarithms = pullback.operands[1];
  const Value classes = pullback.operands[2];
  const Value ignored = pullback.operands[3];
  const Value hit = Equal(IotaAlong(logarithms, static_cast<int>(pullback.parameters[0])), classes);
  const Value wanted = Select(hit, pullback.operands[4], pullback.operands[5]);
  return {Select(ignored, 0, (Exp(logarithms) - wanted) * pullback.gradient)};
}

Values CrossEntropy(Call& call) {
  const Value x = Widen(call.Input("x"));
  const int axis = call.Has("axis") ? call.Axis("axis", x) : CheckAxis(x.rank() > 1 ? 1 : 0, x);
  const int64_t count = x.shape()[axis];
  if (count == 0) {
    Reject(ErrorKind::kValue, "axis {} of {} has no classes", axis, ToString(x.type()));
  }
  const Value given = RequireTarget(call, Splice(x.shape(), axis, 1, {}));
  const double smoothing = Fraction(call, "label_smoothing");

  const Value target = Reshape(given, WithSide(x.shape(), axis, 1));
  const Value wide = Cast(target, DType::kInt64);
  const Value ignored = Equal(wide, Like(wide, call.Int("ignore_index")));
  const Value classes = CheckPosition(Select(ignored, Like(target, false), target), x, axis);
  const Value logarithms = LogSoftmax(x, axis);
  Value losses = -Gather(logarithms, classes, axis);
  if (smoothing > 0) losses = losses * (1 - smoothing) - MeanOver(logarithms, {axis}) * smoothing;

  const double each = smoothing / static_cast<double>(count);
  losses =
      WithGradient(Select(ignored, 0, losses),
                   {x, logarithms, classes, ignored, Like(x, 1 - smoothing + each), Like(x, each)},
                   CrossEntropyRule, {axis});
  return {Combine(call, Reshape(losses, given.shape()), Total(Cast(~ignored, DType::kInt64)))};
}

Values SquaredError(Call& call) {
  const Value x = Widen(call.Input("x"));
  const Value error = x - Widen(RequireTarget(call, x.shape()));
  return {Combine(call, error * error, Like(x, x.type().size()))};
}

constexpr Op kOps[] = {
    {"cross_entropy(x: floating, target: index, axis: int = none, ignore_index: int = -100, "
     "reduction: mean|sum|none = mean, label_smoothing: float = 0.0)",
     "-log_softmax(x) at the target's classes. Those lie along axis: by default 1, or a vector's "
     "only one. A target of ignore_index counts for nothing, and any other must be a class.",
     ShapeRule::kLoss, CrossEntropy},
    {"mse_loss(x: floating, target: floating, reduction: mean|sum|none = mean)",
     "The squared differences between x and a target of the same shape.", ShapeRule::kLoss,
     SquaredError},
};

}  // namespace

std::span<const Op> LossOps() { return kOps; }

}  // namespace tensord::ops
