#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

// Each order is a kernel, and by this one no float has a digit left.
constexpr int64_t kMaxDifferenceOrder = 4096;

template <ReduceOp kOp>
Values Cumulate(Call& call) {
  Value x = Terms(call);
  if (!call.Has("axis") && x.rank() > 1) {
    Reject(ErrorKind::kValue, "{} has more than one axis, so say which", ToString(x.type()));
  }
  if (x.rank() == 0) x = Flatten(x);
  const int axis = call.Has("axis") ? call.Axis("axis", x) : 0;
  const Value running = Scan(kOp, x, axis);
  if (!call.Bool("include_initial")) return {running};
  const Value initial =
      Constant(call.graph(), kOp == ReduceOp::kProduct, x.dtype(), WithSide(x.shape(), axis, 1));
  return {Concat(Values{initial, running}, axis)};
}

Values Differences(Call& call) {
  Value x = call.Input("x");
  const int axis = call.Axis("axis", x);
  const int64_t order = call.Int("n");
  if (order < 0 || order > kMaxDifferenceOrder) {
    Reject(ErrorKind::kValue, "n must be from 0 to {}, but got {}", kMaxDifferenceOrder, order);
  }
  for (int64_t i = 0; i < order && x.shape()[axis] > 0; ++i) {
    const int64_t size = x.shape()[axis] - 1;
    const ScalarOp op = x.dtype() == DType::kBool ? ScalarOp::kNotEqual : ScalarOp::kSubtract;
    x = Map(op, {SliceAxis(x, axis, 1, size), SliceAxis(x, axis, 0, size)});
  }
  return {x};
}

constexpr Op kOps[] = {
    {"cumulative_sum(x: any, axis: int = none, dtype: dtype = none, include_initial: bool = false)",
     "The running sum along axis, which a vector may leave out; with include_initial, after a 0. "
     "Integers add up as 64 bits unless dtype is given.",
     ShapeRule::kAsk, Cumulate<ReduceOp::kSum>},
    {"cumulative_prod(x: any, axis: int = none, dtype: dtype = none, include_initial: bool = "
     "false)",
     "The running product along axis, which a vector may leave out; with include_initial, after a "
     "1. Integers multiply as 64 bits unless dtype is given.",
     ShapeRule::kAsk, Cumulate<ReduceOp::kProduct>},
    {"diff(x: any, axis: int = -1, n: int = 1)",
     "Each entry along axis less the one before it, n times over; for booleans, whether they "
     "differ.",
     ShapeRule::kAsk, Differences},
};

}  // namespace

std::span<const Op> ScanOps() { return kOps; }

}  // namespace tensord::ops
