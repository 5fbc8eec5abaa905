#include "kernels/ir/convolution.h"

#include "server/graph/gradient.h"
#include "server/graph/special.h"
#include "server/ops/nn/family.h"
#include "server/ops/nn/shared.h"
#include "server/ops/nn/windows.h"

namespace tensord::ops {
namespace {

using ir::ConvolutionForm;

template <ConvolutionForm kForm>
Values ConvolutionGradients(const graph::Pullback& pullback);

// The terms of one element's sum, at most.
int64_t TermsOf(const ir::Convolution& sizes, ConvolutionForm form) {
  if (form == ConvolutionForm::kWeights) return sizes.batch * sizes.y.places * sizes.x.places;
  const int64_t channels = form == ConvolutionForm::kImages ? sizes.outputs : sizes.inputs;
  return channels * sizes.y.taps * sizes.x.taps;
}

template <ConvolutionForm kForm>
Value Convolve(const ir::Convolution& sizes, Value first, Value second) {
  const Shape shape = ShapeOf(sizes, kForm);
  if (first.type().size() == 0 || second.type().size() == 0) {
    return Broadcast(Like(first, 0.0), shape);
  }
  const ir::Dims parameters = ToParameters(sizes);
  const Value output = graph::Special({.skeleton = ir::Skeleton::kConvolution,
                                       .form = static_cast<uint8_t>(kForm),
                                       .type = {first.dtype(), shape},
                                       .work = TermsOf(sizes, kForm),
                                       .parameters = parameters},
                                      {first, second});
  return WithGradient(output, {first, second}, ConvolutionGradients<kForm>, parameters);
}

// An operand's gradient is that operand's form, with the gradient in the place of the output.
template <ConvolutionForm kForm>
Values ConvolutionGradients(const graph::Pullback& pullback) {
  using enum ConvolutionForm;
  const auto sizes = ir::FromParameters<ir::Convolution>(pullback.parameters);
  Values tensors = pullback.operands;
  tensors.insert(tensors.begin() + static_cast<int>(kForm), pullback.gradient);
  const Value images = tensors[0], weights = tensors[1], result = tensors[2];
  Values gradients;
  if (kForm != kImages) gradients.push_back(Convolve<kImages>(sizes, weights, result));
  if (kForm != kWeights) gradients.push_back(Convolve<kWeights>(sizes, images, result));
  if (kForm != kResult) gradients.push_back(Convolve<kResult>(sizes, images, weights));
  return gradients;
}

void CheckWeight(Value x, Value weight, int64_t groups) {
  if (weight.rank() != 4 || weight.shape()[2] == 0 || weight.shape()[3] == 0) {
    Reject(ErrorKind::kValue,
           "weight is {}; it must be [out channels, in channels / groups, height, width], with a "
           "height and a width of at least 1",
           ToString(weight.type()));
  }
  if (groups < 1) Reject(ErrorKind::kValue, "groups must be at least 1, not {}", groups);
  const int64_t channels = x.shape()[x.rank() - 3];
  for (const auto& [tensor, count] : {std::pair{x, channels}, {weight, weight.shape()[0]}}) {
    if (count % groups == 0) continue;
    Reject(ErrorKind::kValue, "the {} channels of {} do not divide into {} groups", count,
           ToString(tensor.type()), groups);
  }
  if (weight.shape()[1] != channels / groups) {
    Reject(
        ErrorKind::kValue,
        "cannot convolve {} with {}: x has {} channels{}, so the weight's second side must be {}",
        ToString(x.type()), ToString(weight.type()), channels,
        groups > 1 ? fmt::format(" in {} groups", groups) : "", channels / groups);
  }
}

Values Conv2d(Call& call) {
  const Value x = call.Input("x");
  const Value weight = call.Input("weight");
  const int64_t groups = call.Int("groups");
  CheckImages(x);
  CheckWeight(x, weight, groups);
  const int64_t channels = weight.shape()[0];
  const Window window = {.taps = {weight.shape()[2], weight.shape()[3]},
                         .stride = PairOf(call, "stride", 1),
                         .padding = PairOf(call, "padding", 0),
                         .dilation = PairOf(call, "dilation", 1)};
  const ir::Convolution sizes = {.batch = x.rank() == 4 ? x.shape()[0] : 1,
                                 .groups = groups,
                                 .inputs = weight.shape()[1],
                                 .outputs = channels / groups,
                                 .y = window.Over(x, 0),
                                 .x = window.Over(x, 1)};
  const Value images = Reshape(Native(x), ShapeOf(sizes, ConvolutionForm::kImages));
  Value result = Convolve<ConvolutionForm::kResult>(sizes, images, Native(weight));
  if (call.HasInput("bias")) {
    const Value bias = call.Input("bias");
    if (bias.shape() != Shape{channels}) {
      Reject(ErrorKind::kValue, "bias is {}; for the weight {} it must be [{}]",
             ToString(bias.type()), ToString(weight.type()), channels);
    }
    result = result + Reshape(Native(bias), {channels, 1, 1});
  }
  result = Cast(result, call.dtype());
  return {x.rank() == 4 ? result : Reshape(result, Splice(result.shape(), 0, 1, {}))};
}

constexpr Op kOps[] = {
    {"conv2d(x: floating, weight: floating, bias: floating = none, stride: ints = 1, "
     "padding: ints = 0, dilation: ints = 1, groups: int = 1)",
     "The cross-correlation of x, [batch, channels, height, width] or one such image, with weight, "
     "[out channels, channels / groups, height, width], plus bias, [out channels]. stride, padding "
     "and dilation are one number, or one each for height and width. The padding is zeros.",
     ShapeRule::kWindows, Conv2d},
};

}  // namespace

std::span<const Op> ConvolutionOps() { return kOps; }

}  // namespace tensord::ops
