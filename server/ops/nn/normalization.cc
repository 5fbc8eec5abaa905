#include <limits>
#include <numeric>

#include "server/ops/nn/family.h"
#include "server/ops/nn/shared.h"

namespace tensord::ops {
namespace {

using graph::Pullback;

struct Normalized {
  Value y;
  Value mean;
  Value variance;
};

// With the operands x and the scale. `g` is the gradient, less its mean if x was centred.
Values Unscale(const Pullback& pullback, Value g) {
  const Value y = pullback.result;
  return {(g - y * MeanOver(pullback.gradient * y, pullback.parameters)) * pullback.operands[1]};
}

// Two passes: the mean of squares less the squared mean would cancel.
Normalized Standardize(Value x, const ir::Dims& axes, double eps) {
  const Value mean = MeanOver(x, axes);
  const Value centred = x - mean;
  const Value variance = MeanOver(centred * centred, axes);
  const Value scale = 1 / Sqrt(variance + eps);
  const auto rule = [](const Pullback& pullback) {
    return Unscale(pullback, pullback.gradient - MeanOver(pullback.gradient, pullback.parameters));
  };
  return {WithGradient(centred * scale, {x, scale}, rule, axes), mean, variance};
}

ir::Dims AxesFrom(int first, Value x) {
  ir::Dims axes(x.rank() - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Broadcast before it is widened, since the other order would end a kernel.
Value Spread(Value operand, Value y) { return Cast(Broadcast(operand, y.shape()), y.dtype()); }

Values LayerNorm(Call& call) {
  const Value x = Widen(call.Input("x"));
  const ir::Dims axes = AxesFrom(call.Axis("axis", x), x);
  Value y = Standardize(x, axes, NotNegative(call, "eps")).y;
  y = y * Spread(call.Input("weight"), y);
  if (call.HasInput("bias")) y = y + Spread(call.Input("bias"), y);
  return {Cast(y, call.dtype())};
}

Values RmsNorm(Call& call) {
  const Value x = Widen(call.Input("x"));
  const ir::Dims axes = AxesFrom(call.Axis("axis", x), x);
  const double roundoff = x.dtype() == DType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                                       : std::numeric_limits<double>::epsilon();
  const double eps = call.Has("eps") ? NotNegative(call, "eps") : roundoff;
  const Value scale = 1 / Sqrt(MeanOver(x * x, axes) + eps);
  const auto rule = [](const Pullback& pullback) { return Unscale(pullback, pullback.gradient); };
  Value y = WithGradient(x * scale, {x, scale}, rule, axes);
  if (call.HasInput("weight")) y = y * Spread(call.Input("weight"), y);
  return {Cast(y, call.dtype())};
}

// A floating operand with a number for each channel of x, or one for all, as a vector.
Value PerChannel(const Call& call, std::string_view name, Value x) {
  const Value operand = call.Input(name);
  const Shape channels = {x.shape()[1]};
  if (!IsFloating(operand.dtype())) {
    Reject(ErrorKind::kType, "{} must be floating, but got {}", name, ToString(operand.type()));
  }
  if (operand.rank() > 0 && operand.shape() != channels) {
    Reject(ErrorKind::kValue, "{} must have the shape {}, for the channels of {}, but got {}", name,
           ToString(channels), ToString(x.type()), ToString(operand.type()));
  }
  return Broadcast(operand, channels);
}

Value OverChannels(Value vector, Value x) {
  return Spread(Reshape(vector, WithSide(Shape(x.rank(), 1), 1, x.shape()[1])), x);
}

Value MoveTowards(Value running, Value observed, double momentum) {
  const Value old = Widen(running);
  const Value news = Cast(Flatten(StopGradient(observed)), old.dtype());
  return Cast(old * (1 - momentum) + news * momentum, running.dtype());
}

Values BatchNorm(Call& call) {
  const Value x = Widen(call.Input("x"));
  if (x.rank() < 2) {
    Reject(ErrorKind::kValue, "x must be [batch, channels, ...], but got {}",
           ToString(call.Input("x").type()));
  }
  const double eps = NotNegative(call, "eps");
  const double momentum = Fraction(call, "momentum");
  Value mean = PerChannel(call, "running_mean", x);
  Value variance = PerChannel(call, "running_var", x);
  Value y = x;
  if (call.Bool("training")) {
    const auto count = static_cast<double>(ir::ElementCount(WithSide(x.shape(), 1, 1)));
    if (count < 2) {
      Reject(ErrorKind::kValue, "training needs two or more values for each channel, but got {}",
             ToString(call.Input("x").type()));
    }
    const Normalized batch = Standardize(x, Splice(AxesFrom(0, x), 1, 1, {}), eps);
    y = batch.y;
    mean = MoveTowards(mean, batch.mean, momentum);
    variance = MoveTowards(variance, batch.variance * (count / (count - 1)), momentum);
  } else {
    const Value scale = 1 / Sqrt(Cast(variance, x.dtype()) + eps);
    y = (x - OverChannels(mean, x)) * OverChannels(scale, x);
  }
  y = y * OverChannels(PerChannel(call, "weight", x), x);
  if (call.HasInput("bias")) y = y + OverChannels(PerChannel(call, "bias", x), x);
  return {Cast(y, call.dtype()), mean, variance};
}

constexpr Op kOps[] = {
    {"layer_norm(x: floating, weight: floating, bias: floating = none, axis: int = -1, "
     "eps: float = 1e-5)",
     "(x - mean) / sqrt(variance + eps) * weight + bias, over the axes from axis on.",
     ShapeRule::kLikeFirst, LayerNorm},
    {"rms_norm(x: floating, weight: floating = none, axis: int = -1, eps: float = none)",
     "x / sqrt(mean(x * x) + eps) * weight, over the axes from axis on. By default eps is that of "
     "float32, or of float64 for such an x.",
     ShapeRule::kLikeFirst, RmsNorm},
    {"batch_norm(x: floating, running_mean: own, running_var: own, weight: floating, "
     "bias: floating = none, training: bool = false, momentum: float = 0.1, eps: float = 1e-5)",
     "Normalises each channel of x, on axis 1, by the running statistics, or in training by its "
     "own. Also gives the next running statistics, which training moves towards those of x.",
     ShapeRule::kAsk, BatchNorm, 3},
};

}  // namespace

std::span<const Op> NormalizationOps() { return kOps; }

}  // namespace tensord::ops
