// Skeleton::kConvolution, which relates three tensors of one floating dtype, none of them empty:
//   images   [batch, groups * inputs, y.image, x.image]
//   weights  [groups * outputs, inputs, y.taps, x.taps]
//   result   [batch, groups * outputs, y.places, x.places]
// 16-bit floats, on a device that multiplies them, add up in float32 and are rounded once.
#pragma once

#include <cstdint>

#include "kernels/ir/layout.h"
#include "kernels/ir/windows.h"

namespace tensord::ir {

// Which of the three is the output. The operands are the other two, in this order. Each form is the
// gradient, for its output, of sum(result * the convolution of images with weights).
enum class ConvolutionForm : uint8_t { kImages, kWeights, kResult };

// The launch's parameters.
struct Convolution {
  int64_t batch;
  int64_t groups;
  // Channels, in each group.
  int64_t inputs;
  int64_t outputs;
  Slide y;
  Slide x;
};

Shape ShapeOf(const Convolution& convolution, ConvolutionForm tensor);

}  // namespace tensord::ir
