#include "kernels/correlation.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tensord::kernels {
namespace {

// Tap t of the window at place p is on the position p * stride + t * dilation - padding. Taps that
// are stride / gcd apart therefore reach the same positions, from places dilation / gcd apart.
PhasedSlide Backwards(const ir::Slide& slide) {
  const int64_t gcd = std::gcd(slide.stride, slide.dilation);
  const int64_t padded_places = CeilDiv(slide.padding, slide.stride);
  return {{.image = slide.places,
           .places = slide.image,
           .taps = slide.taps,
           .stride = 1,
           .dilation = -slide.dilation / gcd,
           .padding = -padded_places},
          std::min(slide.stride / gcd, slide.taps),
          slide.stride,
          padded_places * slide.stride - slide.padding,
          slide.dilation};
}

}  // namespace

ir::Slide PhasedSlide::Phase(int64_t phase) const {
  return {.image = image,
          .places = (places + period - 1 - FirstPlace(phase)) / period,
          .taps = CeilDiv(taps - phase, phases),
          .stride = stride,
          .dilation = dilation,
          .padding = padding + (lead + phase * skew) / period};
}

Correlation::Correlation(const ir::Kernel& kernel, const Geometry& geometry) {
  using enum ir::ConvolutionForm;
  const auto form = static_cast<ir::ConvolutionForm>(kernel.form);
  const auto sizes = ir::FromParameters<ir::Convolution>(geometry.parameters);
  const auto grouped = [&](ir::ConvolutionForm tensor, int axis, int64_t channels) {
    const int operand = tensor == form ? -1 : static_cast<int>(tensor) - (tensor > form ? 1 : 0);
    const ir::Strides& own = *(operand < 0 ? geometry.output : geometry.operands[operand]).strides;
    return GroupedTensor{operand, own[0], own[axis] * channels, own[1], own[2], own[3]};
  };
  finds_filters = form == kWeights;
  batch = sizes.batch;
  groups = sizes.groups;
  inputs = sizes.inputs;
  outputs = sizes.outputs;
  y = form == kImages ? Backwards(sizes.y) : PhasedSlide{sizes.y};
  x = form == kImages ? Backwards(sizes.x) : PhasedSlide{sizes.x};
  source = grouped(kImages, 1, inputs);
  filters = grouped(kWeights, 0, outputs);
  target = grouped(kResult, 1, outputs);
  if (form == kImages) {
    std::swap(source, target);
    std::swap(inputs, outputs);
    std::swap(filters.outer, filters.channel);
  }
}

}  // namespace tensord::kernels
