#include <algorithm>

#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

// The axes that a call reduces, and what follows from them.
class Reduction {
 public:
  Reduction(Call& call, Value x) : axes_(call.Axes("axis", x)) {
    const bool keepdims = call.Bool("keepdims");
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool reduced = std::ranges::count(axes_, axis) > 0;
      if (reduced) count_ *= static_cast<double>(x.shape()[axis]);
      if (!reduced || keepdims) shape_.push_back(reduced ? 1 : x.shape()[axis]);
    }
  }

  Value Apply(ReduceOp op, Value x) const { return Reduce(op, x, axes_); }

  // The sum, over `correction` fewer than the count.
  Value Average(Value x, double correction = 0) const {
    return Apply(ReduceOp::kSum, x) / Like(x, std::max(count_ - correction, 0.0));
  }

  Values Finish(Value result, DType dtype) const { return {Reshape(Cast(result, dtype), shape_)}; }

 private:
  ir::Dims axes_;
  Shape shape_;
  double count_ = 1;
};

template <ReduceOp kOp>
Values Extreme(Call& call) {
  const Value x = call.Input("x");
  const Reduction reduction(call, x);
  const Value result = reduction.Apply(kOp, x);
  return reduction.Finish(result, result.dtype());
}

Values Sum(Call& call) {
  DType dtype = call.dtype();
  if (!IsFloating(dtype)) dtype = IsUnsigned(dtype) ? DType::kUInt64 : DType::kInt64;
  if (call.Has("dtype")) dtype = call.DType("dtype");
  const Value x = call.Input("x", dtype);
  const Reduction reduction(call, x);
  return reduction.Finish(reduction.Apply(ReduceOp::kSum, x), dtype);
}

Values Mean(Call& call) {
  const DType dtype = QuotientDType(call.dtype());
  const Value x = Widen(call.Input("x", dtype));
  const Reduction reduction(call, x);
  return reduction.Finish(reduction.Average(x), dtype);
}

// Two passes: the mean of squares less the squared mean would cancel.
template <bool kRoot>
Values Spread(Call& call) {
  const DType dtype = QuotientDType(call.dtype());
  const Value x = Widen(call.Input("x", dtype));
  const Reduction reduction(call, x);
  const Value deviation = x - reduction.Average(x);
  const Value variance = reduction.Average(deviation * deviation, call.Float("correction"));
  return reduction.Finish(kRoot ? Sqrt(variance) : variance, dtype);
}

constexpr Op kOps[] = {
    {"sum(x: any, axis: ints = none, keepdims: bool = false, dtype: dtype = none)",
     "The sum over the axes, or over all. Integers add up as 64 bits unless dtype is given.",
     ShapeRule::kReduce, Sum},
    {"mean(x: any, axis: ints = none, keepdims: bool = false)",
     "The mean over the axes; float64 for integers, and NaN of nothing.", ShapeRule::kReduce, Mean},
    {"var(x: any, axis: ints = none, keepdims: bool = false, correction: float = 0.0)",
     "The variance over the axes, dividing by the count less correction.", ShapeRule::kReduce,
     Spread<false>},
    {"std(x: any, axis: ints = none, keepdims: bool = false, correction: float = 0.0)",
     "The square root of the variance.", ShapeRule::kReduce, Spread<true>},
    {"min(x: any, axis: ints = none, keepdims: bool = false)",
     "The least element over the axes; NaN if there is one.", ShapeRule::kReduceNonempty,
     Extreme<ReduceOp::kMin>},
    {"max(x: any, axis: ints = none, keepdims: bool = false)",
     "The greatest element over the axes; NaN if there is one.", ShapeRule::kReduceNonempty,
     Extreme<ReduceOp::kMax>},
    {"argmin(x: any, axis: ints = none, keepdims: bool = false)",
     "The position of the first least element or NaN, counted row-major over the axes.",
     ShapeRule::kReduceNonempty, Extreme<ReduceOp::kArgMin>},
    {"argmax(x: any, axis: ints = none, keepdims: bool = false)",
     "The position of the first greatest element or NaN, counted row-major over the axes.",
     ShapeRule::kReduceNonempty, Extreme<ReduceOp::kArgMax>},
};

}  // namespace

std::span<const Op> ReductionOps() { return kOps; }

}  // namespace tensord::ops
