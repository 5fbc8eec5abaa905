#include "server/ops/formula.h"
#include "server/ops/order.h"

namespace tensord::ops {
namespace {

Direction DirectionOf(const Call& call) {
  return call.Bool("descending") ? Direction::kDescending : Direction::kAscending;
}

Values Sort(Call& call) {
  const Value x = call.Input("x");
  const int axis = call.Axis("axis", x);
  const Value rows = SwapAxes(x, axis, x.rank() - 1);
  const Direction direction = DirectionOf(call);
  // Equal floats can be told apart only as zeros or as NaNs, and equal integers not at all.
  const bool by_position = IsComplex(x.dtype()) || (call.Bool("stable") && IsFloating(x.dtype()));
  const Value sorted = by_position ? Gather(rows, ArgSort(rows, direction), x.rank() - 1)
                                   : SortUnstably(rows, direction);
  return {SwapAxes(sorted, axis, x.rank() - 1)};
}

Values SortedPositions(Call& call) {
  const Value x = call.Input("x");
  const int axis = call.Axis("axis", x);
  return {
      SwapAxes(ArgSort(SwapAxes(x, axis, x.rank() - 1), DirectionOf(call)), axis, x.rank() - 1)};
}

Values SearchSorted(Call& call) {
  Value sorted = call.Input("x1");
  if (sorted.rank() != 1)
    Reject(ErrorKind::kValue, "x1 must be a vector, but got {}", ToString(sorted.type()));
  if (call.HasInput("sorter")) {
    const Value sorter = call.Input("sorter");
    if (sorter.shape() != sorted.shape()) {
      Reject(ErrorKind::kValue, "the sorter {} needs the shape of {}", ToString(sorter.type()),
             ToString(sorted.type()));
    }
    sorted = Gather(sorted, CheckIndex(sorter, sorted, 0), 0);
  }
  return {InsertionPoints(sorted, call.Input("x2"),
                          call.Choice("side") == "left" ? Side::kLeft : Side::kRight)};
}

Values Greatest(Call& call) {
  const Value x = call.Input("x");
  const int axis = call.Axis("axis", x);
  const int64_t k = call.Int("k");
  if (k < 0 || k > x.shape()[axis]) {
    Reject(ErrorKind::kValue, "k is {}, but axis {} of {} has {} elements", k, axis,
           ToString(x.type()), x.shape()[axis]);
  }
  const int last = x.rank() - 1;
  const Value positions = SwapAxes(TopK(SwapAxes(x, axis, last), k), axis, last);
  return {Gather(x, positions, axis), positions};
}

constexpr Op kOps[] = {
    {"sort(x: any, axis: int = -1, descending: bool = false, stable: bool = true)",
     "x in order along axis, with NaN greatest, and complex numbers by their real parts first. "
     "Floats sort much faster if not stable, which may swap 0 and -0.",
     ShapeRule::kAlongAxis, Sort},
    {"argsort(x: any, axis: int = -1, descending: bool = false, stable: bool = true)",
     "The positions that put x in order along axis. Of equals the earliest always comes first.",
     ShapeRule::kAlongAxis, SortedPositions},
    {"searchsorted(x1: any, x2: any, sorter: index = none, side: left|right = left)",
     "Where each of x2 would go in the ascending vector x1: to the left of its equals, or to their "
     "right. A sorter has the positions that put x1 in order.",
     ShapeRule::kAsk, SearchSorted},
    {"top_k(x: ordered, k: int, axis: int = -1)",
     "The k greatest elements along axis and their positions, greatest first. NaN is greatest, and "
     "of equals the earliest comes first.",
     ShapeRule::kTopK, Greatest, 2},
};

}  // namespace

std::span<const Op> SortingOps() { return kOps; }

}  // namespace tensord::ops
