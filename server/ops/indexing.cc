#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

graph::Region RegionOf(Call& call, Value x) {
  return {call.Positions("starts"), call.Ints("sizes"),
          call.Has("steps") ? call.Ints("steps") : ir::Dims(x.rank(), 1)};
}

Values ReadSlice(Call& call) {
  const Value x = call.Input("x");
  return {Slice(x, RegionOf(call, x))};
}

Values WriteSlice(Call& call) {
  const Value x = call.Input("x");
  return {Update(x, call.Input("value"), RegionOf(call, x))};
}

// `shape`, with `sides` in place of one axis.
Shape Splice(Shape shape, int axis, const Shape& sides) {
  shape.insert(shape.erase(shape.begin() + axis), sides.begin(), sides.end());
  return shape;
}

// The call's indices, checked and laid out along `axis`, with sides of 1 on x's other axes.
Value PositionsAlong(Value indices, Value x, int axis) {
  return Reshape(CheckIndex(indices, x, axis),
                 Splice(Shape(x.rank(), 1), axis, {indices.type().size()}));
}

Values Take(Call& call) {
  const Value x = call.Input("x");
  const Value indices = call.Input("indices");
  const int axis = call.Axis("axis", x);
  const Value taken = Gather(x, PositionsAlong(indices, x, axis), axis);
  return {Reshape(taken, Splice(x.shape(), axis, indices.shape()))};
}

Values Put(Call& call) {
  const Value x = call.Input("x");
  const Value indices = call.Input("indices");
  const int axis = call.Axis("axis", x);
  const Value value = Broadcast(call.Input("value"), Splice(x.shape(), axis, indices.shape()));
  const Value flat = Reshape(value, Splice(x.shape(), axis, {indices.type().size()}));
  return {Scatter(x, flat, PositionsAlong(indices, x, axis), axis)};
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
    {"slice(x: any, *starts: position, sizes: ints, steps: ints = none)",
     "On each axis, the elements at start + i * step for i below size. All must lie inside x; a "
     "step may be negative, and is 1 by default.",
     ShapeRule::kSlice, ReadSlice},
    {"slice_update(x: any, value: assigned, *starts: position, sizes: ints, steps: ints = none)",
     "x, with value broadcast into the region that slice would read.", ShapeRule::kSliceUpdate,
     WriteSlice},
    {"take(x: any, indices: index, axis: int = 0)",
     "The entries of x at indices along axis. A negative index counts from the end.",
     ShapeRule::kTake, Take},
    {"put(x: any, indices: index, value: assigned, axis: int = 0)",
     "x, with value broadcast into the entries that take would read. Of equal indices the last "
     "wins.",
     ShapeRule::kPut, Put},
    {"top_k(x: any, k: int, axis: int = -1)",
     "The k greatest elements along axis and their positions, greatest first. NaN is greatest, and "
     "of equals the earliest comes first.",
     ShapeRule::kTopK, Greatest, 2},
};

}  // namespace

std::span<const Op> IndexingOps() { return kOps; }

}  // namespace tensord::ops
