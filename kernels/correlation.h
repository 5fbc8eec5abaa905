// A convolution's launch as back ends see it: windows of a source, times filters, make a target.
//
// For ConvolutionForm::kImages the source is the result, the target is the images, and the windows
// run backwards. With a stride, only some of the taps reach any one position of the images. So the
// positions fall into phases, each a correlation of its own that multiplies no needless zero.
#pragma once

#include <cstdint>

#include "kernels/arithmetic.h"
#include "kernels/device.h"
#include "kernels/ir/convolution.h"

namespace tensord::kernels {

// Along one axis, phase number `first_tap` has every `phases`-th tap from there on, and every
// `period`-th place of the target. The whole's stride and dilation are those of each phase.
struct PhasedSlide : ir::Slide {
  int64_t phases = 1;
  int64_t period = 1;
  // Of lead + first_tap * skew, the remainder by `period` is the phase's first place, and the
  // quotient adds to its padding.
  int64_t lead = 0;
  int64_t skew = 0;

  int64_t FirstPlace(int64_t phase) const { return (lead + phase * skew) % period; }
  // It may have no places.
  ir::Slide Phase(int64_t phase) const;
  // With as many places and taps as any phase has.
  ir::Slide Widest() const {
    return {image, CeilDiv(places, period), CeilDiv(taps, phases), stride, dilation, padding};
  }
};

struct GroupedTensor {
  // Among the launch's operands, or -1 for its output.
  int operand;
  // Strides. The outer axis is the batch, or the filters' channel of the target.
  int64_t outer;
  int64_t group;
  int64_t channel;
  int64_t y;
  int64_t x;
};

struct Correlation {
  Correlation(const ir::Kernel& kernel, const Geometry& geometry);

  int64_t phases() const { return y.phases * x.phases; }
  // Some places of the target are in no phase, and must be zeros.
  bool has_gaps() const { return y.phases < y.period || x.phases < x.period; }

  // The output is the filters, and otherwise the target.
  bool finds_filters;
  int64_t batch;
  int64_t groups;
  // The source's and the target's channels, in each group.
  int64_t inputs;
  int64_t outputs;
  PhasedSlide y;
  PhasedSlide x;
  GroupedTensor source;
  GroupedTensor filters;
  GroupedTensor target;
};

}  // namespace tensord::kernels
