// The gradient of each primitive.
#include <algorithm>
#include <optional>
#include <utility>

#include "server/graph/backward.h"
#include "server/graph/compute.h"
#include "server/graph/derivatives.h"
#include "server/graph/locate.h"
#include "server/graph/product_gradients.h"
#include "server/graph/scatter_add.h"

namespace tensord::graph {
namespace {

using ir::ReduceOp;

Value InputOf(Value x, size_t position) { return {x.graph(), x.node().inputs[position]}; }
int AxisOf(Value x) { return static_cast<int>(x.node().dims[0]); }

Value WithRank(Value x, int rank) {
  return Reshape(x, Splice(x.shape(), 0, 0, ir::Shape(rank - x.rank(), 1)));
}

// Makes some axes the outer part of another, and leaves sides of 1 in their places.
class AxisMerge {
 public:
  AxisMerge(int rank, ir::Dims axes, int into) : axes_(std::move(axes)), into_(into) {
    for (int axis = 0; axis < rank; ++axis) {
      if (axis == into) order_.insert(order_.end(), axes_.begin(), axes_.end());
      if (std::ranges::count(axes_, axis) == 0) order_.push_back(axis);
    }
  }

  Value Apply(Value x) const {
    ir::Shape shape = x.shape();
    for (const int64_t axis : axes_) shape[into_] *= std::exchange(shape[axis], 1);
    return Reshape(Transpose(x, order_), shape);
  }

  Value Undo(Value merged, const ir::Shape& shape) const {
    ir::Shape moved;
    for (const int64_t axis : order_) moved.push_back(shape[axis]);
    return Transpose(Reshape(merged, moved), InverseOrder(order_));
  }

 private:
  ir::Dims axes_;
  int into_;
  ir::Dims order_;
};

// The axes before `end` on which x is repeated to match `wide`, which has its rank.
ir::Dims RepeatedAxes(Value x, Value wide, int end) {
  ir::Dims axes;
  for (int axis = 0; axis < end; ++axis) {
    if (x.shape()[axis] != wide.shape()[axis]) axes.push_back(axis);
  }
  return axes;
}

Value ReduceGradient(Value y, Value g) {
  const Value x = InputOf(y, 0);
  const ir::Dims& axes = y.node().dims;
  if (y.node().reduction == ReduceOp::kSum || axes.empty()) return g;
  if (y.node().reduction == ReduceOp::kProduct) {
    const auto last = static_cast<int>(axes.back());
    const AxisMerge merge(x.rank(), {axes.begin(), axes.end() - 1}, last);
    return g * merge.Undo(ProductOfOthers(merge.Apply(x), last), x.shape());
  }
  const Value ties = Equal(x, y) | IsNan(x);
  return Select(ties, g / Reduce(ReduceOp::kSum, Cast(ties, x.dtype()), axes), Like(g, 0.0));
}

Value ScanGradient(Value y, Value g) {
  const int axis = AxisOf(y);
  if (y.node().reduction == ReduceOp::kProduct) {
    return RunningProductGradient(InputOf(y, 0), g, axis);
  }
  return Reverse(Scan(ReduceOp::kSum, Reverse(g, axis), axis), axis);
}

// The batch axes that the input was repeated along join the product's own sum, so that a weight's
// gradient is never stored once for each of a batch.
Value MatmulGradient(Value y, Value g, size_t input) {
  const int rank = y.rank();
  const ir::Dims summed = RepeatedAxes(WithRank(InputOf(y, input), rank), y, rank - 2);
  const Value other = SwapAxes(WithRank(InputOf(y, 1 - input), rank), rank - 2, rank - 1);
  return Matmul(AxisMerge(rank, summed, rank - 1).Apply(input == 0 ? g : other),
                AxisMerge(rank, summed, rank - 2).Apply(input == 0 ? other : g));
}

// Of the values with one position, only the last reaches the result.
Value ScatterGradient(Value y, Value g, size_t input) {
  const int axis = AxisOf(y);
  const bool adds = y.node().op == ir::ScalarOp::kAdd;
  const Value position = CompactPositions(InputOf(y, 2), axis);
  if (input == 0) return adds ? g : Scatter(g, Like(g, 0.0), position, axis);
  const Value picked = Gather(g, position, axis);
  if (adds || AreDistinct(position, axis)) return picked;
  const Value entries = IotaAlong(position, axis);
  const Value blank = Constant(y.graph(), int64_t{0}, entries.dtype(),
                               WithSide(position.shape(), axis, y.shape()[axis]));
  const Value winners = Gather(Scatter(blank, entries, position, axis), position, axis);
  return Select(Equal(winners, entries), picked, Like(g, 0.0));
}

std::optional<Value> InputGradient(Value y, Value g, size_t input) {
  // clang-format off
  switch (y.node().primitive) {
    using enum Primitive;
    case kBroadcast:
    case kTransfer: return g;
    case kReshape: return Reshape(g, InputOf(y, 0).shape());
    case kTranspose: return Transpose(g, InverseOrder(y.node().dims));
    case kMap: return MapGradient(y, g, input);
    case kReduce: return ReduceGradient(y, g);
    case kScan: return ScanGradient(y, g);
    case kMatmul: return MatmulGradient(y, g, input);
    case kScatter: return ScatterGradient(y, g, input);
    default: RejectGradient();
  }
  // clang-format on
}

void PullBackConcat(Backward& backward, Value y, Value g) {
  int64_t start = 0;
  for (size_t input = 0; input < y.node().inputs.size(); ++input) {
    const Value part = InputOf(y, input);
    const int64_t side = part.shape()[AxisOf(y)];
    if (backward.Wants(part)) backward.Add(part, SliceAxis(g, AxisOf(y), start, side));
    start += side;
  }
}

// In place, so that n slices of a tensor cost their own size and not n times its.
void PullBackSlice(Backward& backward, Value y, Value g) {
  const Value x = InputOf(y, 0);
  const Window window = WindowOf(y);
  const std::optional<Value> total = backward.TakeIfAny(x);
  backward.Add(x, total ? Update(*total, Slice(*total, window) + g, window)
                        : Update(ZerosLike(x), g, window));
}

// In place too.
void PullBackGather(Backward& backward, Value y, Value g) {
  const int axis = AxisOf(y);
  Value x = InputOf(y, 0);
  Value position = InputOf(y, 1);
  if (!backward.Wants(x)) return;
  // Where many lines of positions read the same line, they add to that and not to copies of it.
  if (x.node().primitive == Primitive::kBroadcast && InputOf(x, 0).rank() == x.rank() &&
      InputOf(x, 0).shape()[axis] == x.shape()[axis]) {
    const AxisMerge merge(x.rank(), RepeatedAxes(InputOf(x, 0), x, x.rank()), axis);
    x = InputOf(x, 0);
    g = merge.Apply(g);
    position = merge.Apply(position);
  }
  const std::optional<Value> total = backward.TakeIfAny(x);
  backward.Add(
      x, total ? ScatterAdd(*total, g, position, axis) : ScatterSum(x.shape(), g, position, axis));
}

void PullBackUpdate(Backward& backward, Value y, Value g) {
  const Window window = WindowOf(y);
  const Value part = Slice(g, window);
  if (part.shape() == g.shape() || !backward.Wants(InputOf(y, 0))) {
    return backward.Add(InputOf(y, 1), part);
  }
  // The copy lets the rest be cleared in place.
  backward.Add(InputOf(y, 1), Copy(part));
  backward.Add(InputOf(y, 0), Update(g, Like(g, 0.0), window));
}

}  // namespace

void PullBack(Backward& backward, Value x, Value gradient) {
  const Primitive primitive = x.node().primitive;
  if (primitive == Primitive::kConcat) return PullBackConcat(backward, x, gradient);
  if (primitive == Primitive::kSlice) return PullBackSlice(backward, x, gradient);
  if (primitive == Primitive::kGather) return PullBackGather(backward, x, gradient);
  if (primitive == Primitive::kUpdate) return PullBackUpdate(backward, x, gradient);
  // An integer's bits, as a float, may still depend on a variable.
  if (primitive == Primitive::kMap && x.node().op == ir::ScalarOp::kBitcast) RejectGradient();
  // The last first, so that a scatter reads its values' gradient before it clears those in place.
  for (size_t input = x.node().inputs.size(); input-- > 0;) {
    if (!backward.Wants(InputOf(x, input))) continue;
    if (const auto own = InputGradient(x, gradient, input)) backward.Add(InputOf(x, input), *own);
  }
}

}  // namespace tensord::graph
