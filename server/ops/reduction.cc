#include <algorithm>

#include "server/graph/derivatives.h"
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

  const Shape& shape() const { return shape_; }
  Value Apply(ReduceOp op, Value x) const { return Reduce(op, x, axes_); }

  // The sum, over `correction` fewer than the count.
  Value Average(Value x, double correction = 0) const {
    if (IsComplex(x.dtype())) return Complex(Average(Real(x)), Average(Imag(x)));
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

template <ReduceOp kOp>
Values Accumulate(Call& call) {
  const Value x = Terms(call);
  const Reduction reduction(call, x);
  return reduction.Finish(reduction.Apply(kOp, x), x.dtype());
}

template <bool kAll>
Values Quantify(Call& call) {
  const Value x = call.Input("x", DType::kBool);
  const Reduction reduction(call, x);
  if (x.type().size() == 0) return {Constant(call.graph(), kAll, DType::kBool, reduction.shape())};
  return reduction.Finish(reduction.Apply(kAll ? ReduceOp::kMin : ReduceOp::kMax, x), DType::kBool);
}

Values CountNonzero(Call& call) {
  const Value ones = Cast(call.Input("x", DType::kBool), DType::kInt64);
  const Reduction reduction(call, ones);
  return reduction.Finish(reduction.Apply(ReduceOp::kSum, ones), DType::kInt64);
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
  const Value variance =
      reduction.Average(Real(deviation * Conj(deviation)), call.Float("correction"));
  return reduction.Finish(kRoot ? RootOfSquares(variance) : variance, PartOf(dtype));
}

constexpr Op kOps[] = {
    {"sum(x: any, axis: ints = none, keepdims: bool = false, dtype: dtype = none)",
     "The sum over the axes, or over all. Integers add up as 64 bits unless dtype is given.",
     ShapeRule::kReduce, Accumulate<ReduceOp::kSum>},
    {"prod(x: any, axis: ints = none, keepdims: bool = false, dtype: dtype = none)",
     "The product over the axes, or over all. Integers multiply as 64 bits unless dtype is given.",
     ShapeRule::kReduce, Accumulate<ReduceOp::kProduct>},
    {"all(x: any, axis: ints = none, keepdims: bool = false)",
     "Whether no element over the axes is 0.", ShapeRule::kReduce, Quantify<true>},
    {"any(x: any, axis: ints = none, keepdims: bool = false)",
     "Whether some element over the axes is not 0.", ShapeRule::kReduce, Quantify<false>},
    {"count_nonzero(x: any, axis: ints = none, keepdims: bool = false)",
     "How many elements over the axes are not 0.", ShapeRule::kReduce, CountNonzero},
    {"mean(x: any, axis: ints = none, keepdims: bool = false)",
     "The mean over the axes; float64 for integers, and NaN of nothing.", ShapeRule::kReduce, Mean},
    {"var(x: any, axis: ints = none, keepdims: bool = false, correction: float = 0.0)",
     "The variance over the axes, dividing by the count less correction.", ShapeRule::kReduce,
     Spread<false>},
    {"std(x: any, axis: ints = none, keepdims: bool = false, correction: float = 0.0)",
     "The square root of the variance.", ShapeRule::kReduce, Spread<true>},
    {"min(x: ordered, axis: ints = none, keepdims: bool = false)",
     "The least element over the axes; NaN if there is one.", ShapeRule::kReduceNonempty,
     Extreme<ReduceOp::kMin>},
    {"max(x: ordered, axis: ints = none, keepdims: bool = false)",
     "The greatest element over the axes; NaN if there is one.", ShapeRule::kReduceNonempty,
     Extreme<ReduceOp::kMax>},
    {"argmin(x: ordered, axis: ints = none, keepdims: bool = false)",
     "The position of the first least element or NaN, counted row-major over the axes.",
     ShapeRule::kReduceNonempty, Extreme<ReduceOp::kArgMin>},
    {"argmax(x: ordered, axis: ints = none, keepdims: bool = false)",
     "The position of the first greatest element or NaN, counted row-major over the axes.",
     ShapeRule::kReduceNonempty, Extreme<ReduceOp::kArgMax>},
};

}  // namespace

std::span<const Op> ReductionOps() { return kOps; }

}  // namespace tensord::ops
