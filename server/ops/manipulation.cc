#include <algorithm>

#include "server/ops/formula.h"
#include "server/ops/order.h"

namespace tensord::ops {
namespace {

Values ReshapeTo(Call& call) {
  const Value x = call.Input("x");
  Shape shape = call.Ints("shape");
  if (auto* unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    if (std::ranges::count(shape, -1) > 0) {
      Reject(ErrorKind::kValue, "shape {} has more than one -1", ToString(call.Ints("shape")));
    }
    graph::CheckShape(shape);
    const int64_t known = ir::ElementCount(shape);
    if (known == 0 || x.type().size() % known != 0) {
      Reject(ErrorKind::kValue, "cannot reshape {} to {}: no single side fits the -1",
             ToString(x.type()), ToString(call.Ints("shape")));
    }
    *unknown = x.type().size() / known;
  }
  return {Reshape(x, shape)};
}

Values Permute(Call& call) {
  const Value x = call.Input("x");
  ir::Dims order = call.Axes("axes", x);
  if (!call.Has("axes")) std::ranges::reverse(order);
  return {Transpose(x, order)};
}

Values BroadcastTo(Call& call) { return {Broadcast(call.Input("x"), call.Ints("shape"))}; }

Values Join(Call& call) {
  const Values parts = call.Inputs("parts");
  return {graph::Concat(parts, call.Axis("axis", parts[0]))};
}

Values BroadcastArrays(Call& call) {
  Values arrays = call.Inputs("arrays");
  Shape shape;
  for (const Value x : arrays) shape = graph::BroadcastShapes(shape, x.shape());
  for (Value& x : arrays) x = Broadcast(x, shape);
  return arrays;
}

Values ExpandDims(Call& call) {
  const Value x = call.Input("x");
  ir::Dims axes = call.Axes("axis", x, std::ssize(call.Ints("axis")));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape = Splice(shape, axis, 0, {1});
  return {Reshape(x, shape)};
}

Values Squeeze(Call& call) {
  const Value x = call.Input("x");
  if (!call.Has("axis")) return {Reshape(x, ir::Squeeze(x.shape()))};
  Shape kept(x.rank(), 0);
  for (const int64_t axis : call.Axes("axis", x)) {
    if (x.shape()[axis] != 1) {
      Reject(ErrorKind::kValue, "cannot drop axis {} of {}: its side is not 1", axis,
             ToString(x.type()));
    }
    kept[axis] = 1;
  }
  return {Reshape(x, ir::Squeeze(x.shape(), kept))};
}

Values MoveAxes(Call& call) {
  const Value x = call.Input("x");
  const ir::Dims sources = call.Axes("source", x);
  const ir::Dims destinations = call.Axes("destination", x);
  if (sources.size() != destinations.size()) {
    Reject(ErrorKind::kValue, "source has {} axes, but destination has {}", sources.size(),
           destinations.size());
  }
  ir::Dims order(x.rank(), -1);
  for (size_t i = 0; i < sources.size(); ++i) order[destinations[i]] = sources[i];
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(sources, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return {Transpose(x, order)};
}

Values Flip(Call& call) {
  const Value x = call.Input("x");
  graph::Region region = WholeOf(x);
  for (const int64_t axis : call.Axes("axis", x)) {
    region.starts[axis] = x.shape()[axis] - 1;
    region.steps[axis] = -1;
  }
  return {Slice(x, region)};
}

Values Roll(Call& call) {
  const Value x = call.Input("x");
  const ir::Dims shifts = call.Ints("shift");
  const ir::Dims axes = call.Has("axis") ? call.Ints("axis") : ir::Dims{0};
  if (shifts.size() != axes.size() && shifts.size() != 1 && axes.size() != 1) {
    Reject(ErrorKind::kValue, "shift has {} entries, but axis has {}", shifts.size(), axes.size());
  }
  Value rolled = call.Has("axis") ? x : Flatten(x);
  for (size_t i = 0; i < (shifts.size() == 1 ? axes : shifts).size(); ++i) {
    rolled = Rotate(rolled, CheckAxis(axes[i % axes.size()], rolled), shifts[i % shifts.size()]);
  }
  return {Reshape(rolled, x.shape())};
}

Values Stack(Call& call) {
  Values parts = call.Inputs("arrays");
  const Value first = parts[0];
  const int axis = call.Axis("axis", first, 1);
  for (Value& part : parts) {
    if (part.shape() != first.shape()) {
      Reject(ErrorKind::kValue, "cannot stack {} and {}: their shapes must match",
             ToString(first.type()), ToString(part.type()));
    }
    part = Reshape(part, Splice(first.shape(), axis, 0, {1}));
  }
  return {Concat(parts, axis)};
}

Values Unstack(Call& call) {
  const Value x = call.Input("x");
  const int axis = call.Axis("axis", x);
  if (x.shape()[axis] > kMaxResults) {
    Reject(ErrorKind::kValue, "axis {} of {} is too long: an op has at most {} results", axis,
           ToString(x.type()), kMaxResults);
  }
  Values parts;
  for (int64_t i = 0; i < x.shape()[axis]; ++i) {
    parts.push_back(Reshape(SliceAxis(x, axis, i, 1), Splice(x.shape(), axis, 1, {})));
  }
  return parts;
}

// `count` copies of each element along the axis or, if `whole`, of the axis as a whole.
Value Duplicate(Value x, int axis, int64_t count, bool whole) {
  if (count < 0) Reject(ErrorKind::kValue, "cannot repeat {} times", count);
  if (count == 1) return x;
  const int added = whole ? axis : axis + 1;
  const Value copies =
      Broadcast(Reshape(x, Splice(x.shape(), added, 0, {1})), Splice(x.shape(), added, 0, {count}));
  return Reshape(copies, WithSide(x.shape(), axis, x.shape()[axis] * count));
}

Values Tile(Call& call) {
  const ir::Dims counts = call.Ints("repetitions");
  Value x = call.Input("x");
  const int64_t missing = std::max<int64_t>(std::ssize(counts) - x.rank(), 0);
  x = Reshape(x, Splice(x.shape(), 0, 0, Shape(missing, 1)));
  // Those that empty it go first, and then the inner ones, so that the larger copies have long
  // runs.
  for (const bool emptying : {true, false}) {
    for (int back = 1; back <= std::ssize(counts); ++back) {
      const int64_t count = counts[counts.size() - back];
      if ((count == 0) == emptying) x = Duplicate(x, x.rank() - back, count, true);
    }
  }
  return {x};
}

Values Repeat(Call& call) {
  const Value x = call.Has("axis") ? call.Input("x") : Flatten(call.Input("x"));
  const int axis = call.Has("axis") ? call.Axis("axis", x) : 0;
  if (const auto* count = std::get_if<Literal>(&call.Raw("repeats"))) {
    return {Duplicate(x, axis, static_cast<int64_t>(graph::Encode(*count, DType::kInt64)), false)};
  }
  const Value counts = Broadcast(call.Input("repeats"), {x.shape()[axis]});
  if (x.shape()[axis] == 0) return {x};
  // In floats, which cannot wrap, and are exact up to any size that a tensor may have.
  const Value wide = Flatten(call.Input("repeats", DType::kFloat64));
  const Value sum = Reduce(ReduceOp::kSum, wide, {0});
  const Value least = Reduce(ReduceOp::kMin, wide, {0});
  const int64_t total =
      call.Measure(Cast(Select(Less(least, Like(least, 0.0)), least, sum), DType::kInt64));
  if (total < 0 || wide.type().size() == 1) return {Duplicate(x, axis, total, false)};
  if (x.type().size() == 0) {
    return {Constant(call.graph(), false, x.dtype(), WithSide(x.shape(), axis, total))};
  }
  const Value ends = Scan(ReduceOp::kSum, Cast(counts, DType::kInt64), 0);
  const Value sources = InsertionPoints(ends, Iota(call.graph(), {total}), Side::kRight);
  return {Gather(x, Reshape(sources, WithSide(Shape(x.rank(), 1), axis, total)), axis)};
}

constexpr Op kOps[] = {
    {"reshape(x: any, shape: ints)",
     "The elements of x, in row-major order, in another shape. One side may be -1.",
     ShapeRule::kReshape, ReshapeTo},
    {"transpose(x: any, axes: ints = none)", "x with its axes in the given order, or reversed.",
     ShapeRule::kTranspose, Permute},
    {"permute_dims(x: any, axes: ints)", "x with its axes in the given order.",
     ShapeRule::kTranspose, Permute},
    {"moveaxis(x: any, source: ints, destination: ints)",
     "x with some axes moved to new places. The others keep their order.", ShapeRule::kAsk,
     MoveAxes},
    {"expand_dims(x: any, axis: ints = 0)", "x with new sides of 1, at these axes of the result.",
     ShapeRule::kAsk, ExpandDims},
    {"squeeze(x: any, axis: ints = none)",
     "x without the given sides of 1, or without all of them.", ShapeRule::kAsk, Squeeze},
    {"flip(x: any, axis: ints = none)", "x reversed along the axes, or along all.", ShapeRule::kAsk,
     Flip},
    {"roll(x: any, shift: ints, axis: ints = none)",
     "x shifted along the axes, or in row-major order. What leaves one end enters the other.",
     ShapeRule::kAsk, Roll},
    {"tile(x: any, repetitions: ints)",
     "Copies of x side by side, so many along each of the last axes.", ShapeRule::kAsk, Tile},
    {"repeat(x: any, repeats: index, axis: int = none)",
     "Each entry of x along axis, or each element, so many times. With a tensor of counts, that "
     "side depends on data.",
     ShapeRule::kAsk, Repeat},
    {"broadcast_arrays(*arrays: own)",
     "Each array, repeated to fill the shape that they broadcast to together.", ShapeRule::kAsk,
     BroadcastArrays, kVariadic},
    {"broadcast_to(x: any, shape: ints)", "x, repeated to fill shape.", ShapeRule::kBroadcastTo,
     BroadcastTo},
    {"concat(*parts: any, axis: int = 0)", "The parts, joined along an axis that they have.",
     ShapeRule::kConcat, Join},
    {"stack(*arrays: any, axis: int = 0)", "Arrays of one shape, joined along a new axis.",
     ShapeRule::kAsk, Stack},
    {"unstack(x: any, axis: int = 0)", "Each entry of x along axis.", ShapeRule::kAsk, Unstack,
     kVariadic},
};

}  // namespace

std::span<const Op> ManipulationOps() { return kOps; }

}  // namespace tensord::ops
