#include "kernels/ir/convolution.h"

namespace tensord::ir {

Shape ShapeOf(const Convolution& convolution, ConvolutionForm tensor) {
  const auto& [batch, groups, inputs, outputs, y, x] = convolution;
  if (tensor == ConvolutionForm::kImages) return {batch, groups * inputs, y.image, x.image};
  if (tensor == ConvolutionForm::kWeights) return {groups * outputs, inputs, y.taps, x.taps};
  return {batch, groups * outputs, y.places, x.places};
}

}  // namespace tensord::ir
