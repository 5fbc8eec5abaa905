#include <algorithm>

#include "server/graph/locate.h"
#include "server/graph/scatter_add.h"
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

// Entries of x, picked on neighbouring axes by their row-major positions over those.
class Selection {
 public:
  Selection(Value x, int axis, int count, Value positions)
      : x_(x), axis_(axis), count_(count), positions_(positions) {}

  Value Read() const { return Reshape(Gather(Merge(x_), Line(), axis_), shape()); }

  Value Write(Value value, decltype(graph::Scatter)* scatter = graph::Scatter) const {
    const Value flat = Reshape(Broadcast(value, shape()),
                               Splice(x_.shape(), axis_, count_, {positions_.type().size()}));
    if (count_ == 1) return scatter(x_, flat, Line(), axis_);
    if (x_.node().row_major) return Reshape(scatter(Merge(x_), flat, Line(), axis_), x_.shape());
    // Merging the axes may take a copy, and x must outlast a failure of that.
    return Update(x_, Reshape(scatter(Merge(Copy(x_)), flat, Line(), axis_), x_.shape()),
                  WholeOf(x_));
  }

 private:
  Shape shape() const { return Splice(x_.shape(), axis_, count_, positions_.shape()); }

  Value Merge(Value x) const {
    const auto* first = x.shape().begin() + axis_;
    return Reshape(x,
                   Splice(x.shape(), axis_, count_, {ir::ElementCount({first, first + count_})}));
  }

  // The positions along the merged axis, with sides of 1 on the others.
  Value Line() const {
    return Reshape(positions_,
                   Splice(Shape(x_.rank(), 1), axis_, count_, {positions_.type().size()}));
  }

  Value x_;
  int axis_;
  int count_;
  Value positions_;
};

// The first of `count` axes of x.
int FirstAxis(Call& call, Value x, int count) {
  if (count == 0 && call.Int("axis") == x.rank()) return x.rank();
  const int axis = call.Axis("axis", x);
  if (axis + count > x.rank()) {
    Reject(ErrorKind::kIndex, "cannot index {} axes of {} from axis {} on", count,
           ToString(x.type()), axis);
  }
  return axis;
}

// The call's indices, checked and of one shape, for the axes of x from `axis` on.
struct Indices {
  Indices(Call& call, Value x)
      : checked(call.Inputs("indices")),
        count(std::ssize(checked)),
        axis(FirstAxis(call, x, count)) {
    for (const Value index : checked) shape = graph::BroadcastShapes(shape, index.shape());
    for (int i = 0; i < count; ++i)
      checked[i] = CheckIndex(Broadcast(checked[i], shape), x, axis + i);
  }

  Selection Into(Value x) const {
    Value positions = checked[0];
    for (int i = 1; i < count; ++i)
      positions = positions * Like(positions, x.shape()[axis + i]) + checked[i];
    return {x, axis, count, positions};
  }

  // On every axis of x, for each element of the result.
  Values Coordinates(Value x) const {
    const Shape ones = Splice(Shape(x.rank(), 1), axis, count, Shape(shape.size(), 1));
    Values coordinates;
    for (int own = 0; own < x.rank(); ++own) {
      if (own >= axis && own < axis + count) {
        coordinates.push_back(
            Reshape(checked[own - axis], Splice(ones, axis, std::ssize(shape), shape)));
      } else {
        const int place = own < axis ? own : own - count + std::ssize(shape);
        coordinates.push_back(Iota(x.graph(), WithSide(ones, place, x.shape()[own])));
      }
    }
    return coordinates;
  }

  Values checked;
  int count;
  int axis;
  Shape shape;
};

// No indices select the whole of x.
Values ReadByIndices(Call& call) {
  const Value x = call.Input("x");
  if (!call.HasInput("indices")) return {x};
  const Indices indices(call, x);
  const bool merges_freely = indices.count == 1 || x.node().row_major || x.type().size() == 0;
  return {merges_freely ? indices.Into(x).Read() : ElementsAt(x, indices.Coordinates(x))};
}

Values WriteByIndices(Call& call) {
  const Value x = call.Input("x");
  const Value value = call.Input("value");
  if (!call.HasInput("indices")) return {Update(x, value, WholeOf(x))};
  return {Indices(call, x).Into(x).Write(value)};
}

Values AddByIndices(Call& call) {
  const Value x = call.Input("x");
  const Value value = call.Input("value");
  if (!call.HasInput("indices")) return {Update(x, x + Broadcast(value, x.shape()), WholeOf(x))};
  return {Indices(call, x).Into(x).Write(value, graph::ScatterAdd)};
}

int MaskAxis(Call& call, Value x, Value mask) {
  const int axis = FirstAxis(call, x, mask.rank());
  if (!std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin() + axis)) {
    Reject(ErrorKind::kIndex, "the mask {} does not match the sides of {} from axis {} on",
           ToString(mask.shape()), ToString(x.type()), axis);
  }
  return axis;
}

Selection ByMask(Call& call, Value x, Value mask, int axis) {
  const int64_t count = call.Measure(CountTrue(mask));
  return {x, axis, mask.rank(), Nonzero(mask, count)};
}

Values ReadByMask(Call& call) {
  const Value x = call.Input("x");
  const Value mask = call.Input("mask");
  return {ByMask(call, x, mask, MaskAxis(call, x, mask)).Read()};
}

Values WriteByMask(Call& call) {
  const Value x = call.Input("x");
  const Value mask = call.Input("mask");
  const Value value = call.Input("value");
  const int axis = MaskAxis(call, x, mask);
  const Shape one_entry = Splice(x.shape(), axis, mask.rank(), {1});
  const int along = value.rank() - (std::ssize(one_entry) - axis);
  if (along >= 0 && value.shape()[along] != 1) {
    Broadcast(value, WithSide(one_entry, axis, value.shape()[along]));  // Fails now, if it will.
    return {ByMask(call, x, mask, axis).Write(value)};
  }
  // Every entry gets the same, so it does not matter how many there are.
  const Value entry = Reshape(Broadcast(value, one_entry),
                              Splice(x.shape(), axis, mask.rank(), Shape(mask.rank(), 1)));
  const Value where = Reshape(mask, Splice(Shape(x.rank(), 1), axis, mask.rank(), mask.shape()));
  return {Update(x, Select(where, entry, x), WholeOf(x))};
}

Values TakeAlongAxis(Call& call) {
  const Value x = call.Input("x");
  const Value indices = call.Input("indices");
  const int axis = call.Axis("axis", x);
  if (indices.rank() != x.rank()) {
    Reject(ErrorKind::kValue, "the indices {} need as many axes as {}", ToString(indices.type()),
           ToString(x.type()));
  }
  return {Gather(x, CheckIndex(indices, x, axis), axis)};
}

Values NonzeroCoordinates(Call& call) {
  const Value x = call.Input("x");
  if (x.rank() == 0) Reject(ErrorKind::kValue, "{} needs at least one axis", ToString(x.type()));
  Value mask = Cast(x, DType::kBool);
  const int64_t count = call.Measure(CountTrue(mask), {&mask});
  Values coordinates(x.rank(), Nonzero(mask, count));
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Value side = Like(coordinates[0], x.shape()[axis]);
    const Value outer = Map(ScalarOp::kFloorDivide, {coordinates[0], side});
    coordinates[axis] = coordinates[0] - outer * side;
    coordinates[0] = outer;
  }
  return coordinates;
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
     ShapeRule::kTake, ReadByIndices},
    {"put(x: any, indices: index, value: assigned, axis: int = 0)",
     "x, with value broadcast into the entries that take would read. Of equal indices the last "
     "wins.",
     ShapeRule::kPut, WriteByIndices},
    {"take_along_axis(x: any, indices: index, axis: int = -1)",
     "In each line of x along axis, the elements at that line's indices. The other axes broadcast.",
     ShapeRule::kAsk, TakeAlongAxis},
    {"gather(x: any, *indices: index, axis: int = 0)",
     "The entries of x at coordinates on neighbouring axes, from axis on. The indices broadcast "
     "together.",
     ShapeRule::kGather, ReadByIndices},
    {"scatter(x: any, value: assigned, *indices: index, axis: int = 0)",
     "x, with value broadcast into the entries that gather would read. Of equal coordinates the "
     "last wins.",
     ShapeRule::kScatter, WriteByIndices},
    {"scatter_add(x: numeric, value: assigned, *indices: index, axis: int = 0)",
     "x, with value broadcast and added to the entries that gather would read. Those of equal "
     "coordinates add up, as in a sum.",
     ShapeRule::kScatter, AddByIndices},
    {"masked_select(x: any, mask: mask, axis: int = 0)",
     "The entries of x where a mask over its axes from axis on is true, in row-major order along "
     "one axis.",
     ShapeRule::kMaskedSelect, ReadByMask},
    {"masked_update(x: any, mask: mask, value: assigned, axis: int = 0)",
     "x, with value broadcast into the entries that masked_select would read.",
     ShapeRule::kMaskedUpdate, WriteByMask},
    {"nonzero(x: any)",
     "For each axis, the coordinates of the elements that are not 0, in row-major order.",
     ShapeRule::kAsk, NonzeroCoordinates, kVariadic},
};

}  // namespace

std::span<const Op> IndexingOps() { return kOps; }

}  // namespace tensord::ops
