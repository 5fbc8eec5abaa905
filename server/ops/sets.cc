#include "server/ops/formula.h"
#include "server/ops/order.h"

namespace tensord::ops {
namespace {

// The elements of x in order, as runs of equal ones. Each NaN is a run of its own.
class Runs {
 public:
  // Only if `traced` can they be followed back to their positions in x.
  Runs(Call& call, bool traced)
      : x_(call.Input("x")),
        order_(ArgSort(Flatten(x_))),
        sorted_(traced || IsComplex(x_.dtype()) ? Gather(Flatten(x_), order_, 0)
                                                : SortUnstably(Flatten(x_))),
        is_first_(FirstOfEach(sorted_)),
        starts_(Starts(call, traced)) {}

  Value values() const { return Gather(sorted_, starts_, 0); }
  Value first_positions() const { return Gather(order_, starts_, 0); }

  Value counts() const {
    const int64_t runs = starts_.shape()[0];
    if (runs == 0) return starts_;
    const Value end = Constant(x_.graph(), x_.type().size(), DType::kInt64, {1});
    return Concat(Values{SliceAxis(starts_, 0, 1, runs - 1), end}, 0) - starts_;
  }

  // For each element of x, the number of its run.
  Value inverse() const {
    const Value begun = Scan(ReduceOp::kSum, Cast(is_first_, DType::kInt64), 0);
    const Value blank = Constant(x_.graph(), int64_t{0}, DType::kInt64, order_.shape());
    return Reshape(Scatter(blank, begun - Like(begun, int64_t{1}), order_, 0), x_.shape());
  }

 private:
  static Value FirstOfEach(Value sorted) {
    const int64_t size = sorted.shape()[0];
    const Value first = Constant(sorted.graph(), true, DType::kBool, {size > 0 ? 1 : 0});
    if (size <= 1) return first;
    const Value differs =
        NotEqual(SliceAxis(sorted, 0, 1, size - 1), SliceAxis(sorted, 0, 0, size - 1));
    return Concat(Values{first, differs}, 0);
  }

  Value Starts(Call& call, bool traced) {
    const Value size = CountTrue(is_first_);
    const int64_t runs = traced ? call.Measure(size, {&sorted_, &is_first_, &order_})
                                : call.Measure(size, {&sorted_, &is_first_});
    return Nonzero(is_first_, runs);
  }

  Value x_;
  Value order_;
  Value sorted_;
  Value is_first_;
  Value starts_;
};

Values UniqueValues(Call& call) { return {Runs(call, false).values()}; }

Values UniqueCounts(Call& call) {
  const Runs runs(call, false);
  return {runs.values(), runs.counts()};
}

Values UniqueInverse(Call& call) {
  const Runs runs(call, true);
  return {runs.values(), runs.inverse()};
}

Values UniqueAll(Call& call) {
  const Runs runs(call, true);
  return {runs.values(), runs.first_positions(), runs.inverse(), runs.counts()};
}

Value Contains(Value set, Value x) {
  const int64_t size = set.shape()[0];
  if (size == 0) return Constant(x.graph(), false, DType::kBool, x.shape());
  const Value sorted = IsComplex(set.dtype()) ? Gather(set, ArgSort(set), 0) : SortUnstably(set);
  // Leaving out the last keeps every point on an element.
  const Value points = InsertionPoints(SliceAxis(sorted, 0, 0, size - 1), Flatten(x), Side::kLeft);
  return Reshape(Equal(Gather(sorted, points, 0), Flatten(x)), x.shape());
}

// uint64 and a signed dtype promote to float64, which would round them.
Value ContainsInteger(Value set, Value x) {
  const auto unsign = [](Value y) { return Cast(y, DType::kUInt64); };
  // Among equal bits, one number is negative and the other is not wherever the top bit is set.
  return Contains(unsign(set), unsign(x)) & Less(unsign(x), Like(unsign(x), uint64_t{1} << 63));
}

Values IsIn(Call& call) {
  const auto input = [&](std::string_view name) {
    const auto* literal = std::get_if<Literal>(&call.Raw(name));
    return literal != nullptr && graph::Fits(*literal, call.dtype())
               ? call.Input(name)
               : call.Input(name, DTypeOf(call.Raw(name)));
  };
  const Value x = input("x1");
  const Value set = Flatten(input("x2"));
  const DType dtype = graph::Promote(x.dtype(), set.dtype());
  const bool rounds = IsFloating(dtype) && IsInteger(x.dtype()) && IsInteger(set.dtype());
  const Value found = rounds ? ContainsInteger(set, x) : Contains(Cast(set, dtype), Cast(x, dtype));
  return {call.Bool("invert") ? ~found : found};
}

constexpr Op kOps[] = {
    {"unique_values(x: any)",
     "The distinct elements of x, ascending. Each NaN is distinct, and the two zeros are not.",
     ShapeRule::kAsk, UniqueValues},
    {"unique_counts(x: any)", "The distinct elements of x, ascending, and how often each occurs.",
     ShapeRule::kAsk, UniqueCounts, 2},
    {"unique_inverse(x: any)",
     "The distinct elements of x, ascending, and for each element of x its position among them.",
     ShapeRule::kAsk, UniqueInverse, 2},
    {"unique_all(x: any)",
     "The distinct elements of x, ascending; where each first occurs, row-major; the position "
     "among them of each element of x; and how often each occurs.",
     ShapeRule::kAsk, UniqueAll, 4},
    {"isin(x1: any, x2: any, invert: bool = false)",
     "Whether each element of x1 equals some element of x2 or, with invert, none.", ShapeRule::kAsk,
     IsIn},
};

}  // namespace

std::span<const Op> SetOps() { return kOps; }

}  // namespace tensord::ops
