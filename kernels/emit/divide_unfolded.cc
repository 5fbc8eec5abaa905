// Windows for a target with no warps. A convolution is products and a pooling is a reduction, over
// operands that the kernel unfolds as it reads them.
#include <algorithm>
#include <utility>

#include "kernels/emit/divide.h"
#include "kernels/emit/program.h"
#include "kernels/ir/convolution.h"
#include "kernels/ir/pooling.h"

namespace tensord::kernels::emit {
namespace {

// The kernel finds its operands' elements itself, so they take no part in any axes.
class Unplaced {
 public:
  Unplaced(const Geometry& real, ir::Shape shape)
      : operands_(real.operands.size()), shape_(std::move(shape)) {}

  Geometry geometry() const { return {shape_, 1, operands_, {&rows_}, 0}; }

 private:
  const std::vector<Argument> operands_;
  const ir::Shape shape_;
  const ir::Strides rows_ = {1, 0};
};

// Whether a window may start or end further off than a narrow index reaches.
bool ReachesFar(const ir::Slide& slide) {
  return slide.image + slide.padding + slide.places * slide.stride + slide.taps * slide.dilation >
         kNarrowLimit;
}

// As windows.glsl has them.
void AddWindows(Pass& pass, const Form& form, const Geometry& geometry, const ir::Slide& y,
                const ir::Slide& x) {
  for (const ir::Slide& slide : {y, x}) {
    for (const int64_t side : {slide.image, slide.places, slide.taps, slide.stride}) {
      AddDivisor(pass, form, side);
    }
    AddConstants(pass, {slide.dilation, slide.padding});
  }
  for (const Argument& operand : geometry.operands) {
    pass.constants.resize(pass.constants.size() + 4 - operand.strides->size());
    pass.constants.insert(pass.constants.end(), operand.strides->begin(), operand.strides->end());
  }
}

}  // namespace

Recipe DivideConvolutionAsProducts(const ir::Kernel& kernel, const Geometry& geometry,
                                   const Target& target) {
  using enum ir::ConvolutionForm;
  const auto [batch, groups, inputs, outputs, y, x] =
      ir::FromParameters<ir::Convolution>(geometry.parameters);
  const ir::ConvolutionForm tensor{kernel.form};
  const int64_t taps = y.taps * x.taps;
  const int64_t windows = batch * y.places * x.places;
  const int64_t positions = batch * y.image * x.image;
  const int64_t m = tensor == kImages ? inputs : outputs;
  const int64_t n = tensor == kImages ? positions : tensor == kWeights ? inputs * taps : windows;
  const int64_t k = tensor == kImages    ? outputs * taps
                    : tensor == kWeights ? windows
                                         : inputs * taps;

  const Unplaced unplaced(geometry, {groups, 1});
  const Space stack(unplaced.geometry(), AxesOf(unplaced.geometry(), 0, 1), {});
  Form form = stack.FormFor(Method::kMatmul);
  const double steps = static_cast<double>(groups * CeilDiv(m, kSquare) * CeilDiv(n, kSquare)) *
                       static_cast<double>(CeilDiv(k, kDepth));
  form.wide = std::max({n, k, groups * inputs, groups * outputs}) > kNarrowLimit ||
              steps > kNarrowLimit || ReachesFar(y) || ReachesFar(x);
  // The strides only say which way neighbours lie in memory.
  const Lines right = {n, 0, tensor == kWeights ? 1 : 0};
  Recipe recipe = DivideSquares(stack, std::move(form), {Lines{m, 0, 1}, right}, k, target);
  for (Pass& pass : recipe.passes) {
    AddWindows(pass, recipe.form, geometry, y, x);
    AddConstants(pass, {inputs, outputs});
  }
  return recipe;
}

Recipe DividePoolingAsReduction(const ir::Kernel& kernel, const Geometry& geometry,
                                const Target& target) {
  const auto [planes, y, x] = ir::FromParameters<ir::Pooling>(geometry.parameters);
  const auto most_along = [&](const ir::Slide& slide) {
    return MakesImages(ir::PoolingForm{kernel.form})
               ? std::min(CeilDiv(slide.taps, slide.stride), slide.places)
               : std::min(slide.taps, slide.image);
  };
  // With one column, the rows would lie the other way across a block.
  const int64_t columns = std::max<int64_t>(most_along(y) * most_along(x), 2);
  const Unplaced unplaced(geometry, {ir::ElementCount(geometry.shape), columns});
  const ir::Kernel outline = {
      .skeleton = ir::Skeleton::kReduce,
      .operands = kernel.operands,
      .program = {{.kind = Kind::kScalar}, {.kind = Kind::kReduce, .per_row = true, .args = {0}}}};
  Target singly = target;
  singly.single_lanes = 1;
  const bool wide = ReachesFar(y) || ReachesFar(x) || y.image * x.image > kNarrowLimit;
  Recipe recipe = DivideReduce(outline, unplaced.geometry(), singly, wide);
  for (Pass& pass : recipe.passes) {
    AddWindows(pass, recipe.form, geometry, y, x);
    AddDivisor(pass, recipe.form, most_along(x));
  }
  return recipe;
}

}  // namespace tensord::kernels::emit
