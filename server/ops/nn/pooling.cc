#include "kernels/ir/pooling.h"

#include "server/graph/gradient.h"
#include "server/graph/special.h"
#include "server/ops/nn/family.h"
#include "server/ops/nn/shared.h"
#include "server/ops/nn/windows.h"

namespace tensord::ops {
namespace {

using graph::Pullback;
using ir::PoolingForm;

Value RunPooling(PoolingForm form, const ir::Dims& parameters, const Values& operands) {
  const auto [planes, y, x] = ir::FromParameters<ir::Pooling>(parameters);
  const Shape shape =
      MakesImages(form) ? Shape{planes, y.image, x.image} : Shape{planes, y.places, x.places};
  const DType dtype = form == PoolingForm::kArgMax ? DType::kInt64 : operands[0].dtype();
  return graph::Special({.skeleton = ir::Skeleton::kPooling,
                         .form = static_cast<uint8_t>(form),
                         .type = {dtype, shape},
                         .work = std::min(y.taps, y.image) * std::min(x.taps, x.image),
                         .parameters = parameters},
                        operands);
}

// The mean and the spread are each other's gradient.
template <PoolingForm kForm>
Value Average(Value x, const ir::Dims& parameters) {
  constexpr auto kOther = kForm == PoolingForm::kMean ? PoolingForm::kSpread : PoolingForm::kMean;
  const auto rule = [](const Pullback& pullback) -> Values {
    return {Average<kOther>(pullback.gradient, pullback.parameters)};
  };
  return WithGradient(RunPooling(kForm, parameters, {x}), {x}, rule, parameters);
}

Values RouteGradient(const Pullback& pullback) {
  const auto by_plane = [](Value x) {
    return Reshape(x, {x.shape()[0], x.shape()[1] * x.shape()[2]});
  };
  const Value positions = pullback.operands[1];
  return {Reshape(Gather(by_plane(pullback.gradient), by_plane(positions), 1), positions.shape())};
}

Values GreatestGradient(const Pullback& pullback) {
  const ir::Dims& parameters = pullback.parameters;
  const Values operands = {pullback.gradient, RunPooling(PoolingForm::kArgMax, parameters,
                                                         {StopGradient(pullback.operands[0])})};
  const Value routed = RunPooling(PoolingForm::kRoute, parameters, operands);
  return {WithGradient(routed, operands, RouteGradient)};
}

Value Greatest(Value x, const ir::Dims& parameters) {
  return WithGradient(RunPooling(PoolingForm::kMax, parameters, {x}), {x}, GreatestGradient,
                      parameters);
}

Window PoolingWindow(const Call& call) {
  const Pair taps = PairOf(call, "kernel_size", 1);
  const Pair padding = PairOf(call, "padding", 0);
  for (const int side : {0, 1}) {
    if (padding[side] <= taps[side] / 2) continue;
    Reject(ErrorKind::kValue, "the padding of {} is more than half the kernel_size of {}",
           padding[side], taps[side]);
  }
  return {taps, call.Has("stride") ? PairOf(call, "stride", 1) : taps, padding};
}

template <Value (*kPool)(Value planes, const ir::Dims& parameters)>
Values Pool2d(Call& call) {
  const Value x = call.Input("x");
  CheckImages(x);
  const int height = x.rank() - 2;
  if (x.shape()[height] == 0 || x.shape().back() == 0) {
    Reject(ErrorKind::kValue, "cannot pool {}: its height and width must be at least 1",
           ToString(x.type()));
  }
  const Window window = PoolingWindow(call);
  const ir::Pooling sizes = {ir::ElementCount(Splice(x.shape(), height, 2, {})), window.Over(x, 0),
                             window.Over(x, 1)};
  const Shape shape = Splice(x.shape(), height, 2, {sizes.y.places, sizes.x.places});
  if (sizes.planes == 0) return {Reshape(x, shape)};
  const Value planes = Reshape(Native(x), {sizes.planes, sizes.y.image, sizes.x.image});
  return {Reshape(Cast(kPool(planes, ToParameters(sizes)), call.dtype()), shape)};
}

constexpr Op kOps[] = {
    {"max_pool2d(x: floating, kernel_size: ints, stride: ints = none, padding: ints = 0)",
     "The greatest element, or NaN, in each window of x, [batch, channels, height, width] or one "
     "such image. Each attribute is one number, or one each for height and width; stride is "
     "kernel_size by default. The gradient goes to the first of equals.",
     ShapeRule::kWindows, Pool2d<Greatest>},
    {"avg_pool2d(x: floating, kernel_size: ints, stride: ints = none, padding: ints = 0)",
     "The mean of each window that max_pool2d would take. The padding counts, as zeros.",
     ShapeRule::kWindows, Pool2d<Average<PoolingForm::kMean>>},
};

}  // namespace

std::span<const Op> PoolingOps() { return kOps; }

}  // namespace tensord::ops
