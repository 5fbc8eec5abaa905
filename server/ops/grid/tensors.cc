// Between batches of items and ordinary tensors.
#include "server/ops/grid/family.h"
#include "server/ops/grid/items.h"

namespace tensord::ops {
namespace {

namespace grid = kernels::grid;

Value operator<<(Value x, Value bits) { return Map(ScalarOp::kShiftLeft, {x, bits}); }
Value operator>>(Value x, Value bits) { return Map(ScalarOp::kShiftRight, {x, bits}); }
Value Number(Value beside, int64_t number) {
  return Constant(beside.graph(), number, DType::kInt64);
}

Value IsBetween(Value x, int64_t least, int64_t greatest) {
  return LessEqual(Number(x, least), x) & LessEqual(x, Number(x, greatest));
}

// Without wrapping to something small.
Value AsInt64(Value x) {
  if (x.dtype() == DType::kUInt64) x = Minimum(x, Like(x, int64_t{1} << 62));
  return Cast(x, DType::kInt64);
}

enum class Flaw : uint8_t { kNumber, kColor, kSize, kTooLarge };

absl::Status ComplainOfItem(std::span<const int64_t> parameters, int64_t offender) {
  const auto flaw = static_cast<Flaw>(parameters[0]);
  const std::string text =
      flaw == Flaw::kNumber  ? "does not fit in 32 bits"
      : flaw == Flaw::kColor ? "has a colour outside 0 to 9"
      : flaw == Flaw::kSize
          ? fmt::format("needs a size from 1 by 1 to {} by {}", parameters[1], parameters[2])
          : fmt::format("is larger than {} by {}", parameters[1], parameters[2]);
  return graph::MakeError(ErrorKind::kValue, fmt::format("item {} {}", offender - 1, text));
}

// x, which has an item on each of its first positions; or 0 and an error, where it is not `good`.
Value Require(Value x, Value good, Flaw flaw, int64_t height = 0, int64_t width = 0) {
  const Value item = IotaAlong(good, 0) + Number(x, 1);
  return Select(good, x, Number(x, 0)) + CheckBelow(Select(good, Number(x, 0), item), 1,
                                                    ComplainOfItem,
                                                    {static_cast<int64_t>(flaw), height, width});
}

// The fields are columns, or scalars.
Value RowsOf(ItemKind kind, int room, int64_t count, Value size, Value row, Value column,
             std::optional<Value> cells = std::nullopt) {
  const Value word = Iota(size.graph(), {1, grid::kHeaderWords});
  const auto from = [&](int64_t position) { return LessEqual(Number(word, position), word); };
  const Value header =
      Select(from(2), Select(from(3), column, row), Select(from(1), size, Number(word, kind)));
  Values parts = {Broadcast(Cast(header, DType::kInt32), {count, grid::kHeaderWords})};
  if (cells) parts.push_back(*cells);
  parts.push_back(Constant(word.graph(), int64_t{0}, DType::kInt32,
                           {count, RowWords(kind, room) - grid::kHeaderWords - room / 4}));
  return Concat(parts, 1);
}

Value NumbersFrom(Value x) {
  const int64_t count = x.shape()[0];
  const ItemKind kind = x.rank() == 1 ? ItemKind::kInt : ItemKind::kVec;
  x = Reshape(x, {count, x.rank()});
  x = Require(x, IsBetween(x, INT32_MIN, INT32_MAX), Flaw::kNumber);
  return RowsOf(kind, 0, count, Number(x, 0), SliceAxis(x, 1, 0, 1),
                SliceAxis(x, 1, x.shape()[1] - 1, 1));
}

Value GridsFrom(const Call& call, Value x) {
  const int64_t count = x.shape()[0];
  const int64_t rows = x.shape()[1];
  const int64_t pitch = x.shape()[2];
  if (std::min(rows, pitch) < 1 || std::max(rows, pitch) > grid::kMaxSide) {
    Reject(ErrorKind::kValue, "a grid's sides must be from 1 to {}, but got {}", grid::kMaxSide,
           ToString(x.type()));
  }
  Value height = Number(x, rows);
  Value width = Number(x, pitch);
  if (call.HasInput("sizes")) {
    const Value sizes = AsInt64(call.Input("sizes"));
    if (sizes.shape() != Shape{count, 2}) {
      Reject(ErrorKind::kValue, "sizes must be [{},2], but got {}", count, ToString(sizes.shape()));
    }
    height = SliceAxis(sizes, 1, 0, 1);
    width = SliceAxis(sizes, 1, 1, 1);
    const Value fits = IsBetween(height, 1, rows) & IsBetween(width, 1, pitch);
    height = Require(height, fits, Flaw::kSize, rows, pitch);
    width = Select(fits, width, Number(x, 0));
  }
  const int room = RoomFor(rows * pitch);
  const Value cell = Broadcast(Iota(x.graph(), {1, room}), {count, room});
  const Value inside = Less(cell, height * width);
  const Value place = Map(ScalarOp::kFloorDivide, {cell, width}) * Number(x, pitch) +
                      Map(ScalarOp::kRemainder, {cell, width});
  Value color =
      AsInt64(Gather(Reshape(x, {count, rows * pitch}), Select(inside, place, Number(x, 0)), 1));
  color = Select(inside, color, Number(x, 0));
  color = Require(color, IsBetween(color, 0, grid::kColors - 1), Flaw::kColor);
  const Value bytes = Reshape(Cast(color, DType::kInt8), {count, room / 4, 4});
  const Value words =
      Reduce(ReduceOp::kSum, AsInt64(bytes) << IotaAlong(bytes, 2) * Number(x, 8), {2});
  return RowsOf(ItemKind::kGrid, room, count, height + (width << Number(x, 16)), Number(x, 0),
                Number(x, 0), Reshape(Cast(words, DType::kInt32), {count, room / 4}));
}

Values FromTensor(Call& call) {
  const Value x = call.Input("x");
  const bool has_numbers = x.rank() == 1 || (x.rank() == 2 && x.shape()[1] == 2);
  if (x.rank() != 3 && (!has_numbers || call.HasInput("sizes"))) {
    Reject(ErrorKind::kValue,
           "takes grids [n,height,width], or with no sizes ints [n] or vecs [n,2], but got {}",
           ToString(x.type()));
  }
  return {has_numbers ? NumbersFrom(AsInt64(x)) : GridsFrom(call, x)};
}

// The stated height and width, or the least that hold every item.
Shape FrameFor(const Call& call, Value height, Value width) {
  if (call.Has("shape")) {
    Shape shape = call.Ints("shape");
    if (shape.size() == 2) return shape;
    Reject(ErrorKind::kValue, "shape must be a height and a width, but got {}", ToString(shape));
  }
  // Both in one number, which is 0 for no cells.
  const auto last = [](Value side) {
    return Minimum(GreatestOf(side), Number(side, grid::kMaxSide)) - Number(side, 1);
  };
  const Value both =
      last(height) * Number(height, grid::kMaxSide) + last(width) + Number(height, 1);
  const int64_t measured = call.Measure(Maximum(both, Number(both, 0)));
  if (measured == 0) return {0, 0};
  return {(measured - 1) / grid::kMaxSide + 1, (measured - 1) % grid::kMaxSide + 1};
}

// The `size` bytes at each of these offsets from the first cell of a row, as a number.
Value BytesAt(Value rows, Value offsets, int64_t size) {
  const Value word = Number(rows, grid::kHeaderWords) + (offsets >> Number(rows, 2));
  const Value words = Gather(Reshape(rows, Splice(rows.shape(), 2, 0, {1})),
                             Minimum(word, Number(rows, rows.shape()[1] - 1)), 1);
  return (AsInt64(words) >> (offsets & Number(rows, 3)) * Number(rows, 8)) &
         Number(rows, (int64_t{1} << 8 * size) - 1);
}

Value BoxesOf(const Call& call, const Items& x, bool labels) {
  const Headers headers(x.value);
  const auto side = [&](Value own) {
    return Reshape(Select(headers.ok, own, Number(own, 0)), {x.count(), 1, 1});
  };
  Value height = side(headers.height);
  const Value width = side(headers.width);
  const Shape frame = FrameFor(call, height, width);
  height = Require(height, IsBetween(height, 0, frame[0]) & IsBetween(width, 0, frame[1]),
                   Flaw::kTooLarge, frame[0], frame[1]);
  const Value row = Iota(call.graph(), {1, frame[0], 1});
  const Value column = Iota(call.graph(), {1, 1, frame[1]});
  const Value cell = row * width + column;
  const Value color = BytesAt(x.value, cell, 1);
  const Value present = Less(row, height) & Less(column, width) & Less(color, Number(color, 128));
  const Value first_label = (height * width + Number(cell, 3)) & Number(cell, ~int64_t{3});
  const DType dtype = labels ? DType::kInt32 : DType::kInt8;
  return Select(present,
                Cast(labels ? BytesAt(x.value, first_label + cell + cell, 2) : color, dtype),
                Constant(call.graph(), call.Scalar("fill"), dtype));
}

Items BatchOf(const Call& call) {
  const Items x = ItemsOf(call)[0];
  return x.number ? LaunchItems({ItemOp::kJoin, 1, x.kind}, {&x, 1}) : x;
}

Values ToTensor(Call& call) {
  const Items x = BatchOf(call);
  if (x.kind >= ItemKind::kGrid) return {BoxesOf(call, x, false)};
  const Value numbers = Select(Headers(x.value).ok, SliceAxis(x.value, 1, 2, x.kind),
                               Constant(call.graph(), call.Scalar("fill"), DType::kInt32));
  return {x.kind == ItemKind::kInt ? Flatten(numbers) : numbers};
}

constexpr Op kOps[] = {
    {"grid_from_tensor(x: bits, sizes: index = none)",
     "A batch of int from [n], of vec from [n, 2], or of grid from [n, height, width]. With sizes, "
     "[n, 2], each grid is that much of its top left.",
     ShapeRule::kAsk, FromTensor},
    {"grid_to_tensor(x: [int|vec|grid|cells|obj|objs], fill: int = -1, shape: ints = none)",
     "int32 [n] for ints and [n, 2] for vecs. For the rest, int8 [n, height, width] with the "
     "colours "
     "of each box at its top left; cells count as 0. That is the given shape, or the least that "
     "holds all. Failed items, and places with no cell, get fill.",
     ShapeRule::kAsk, ToTensor},
    {"grid_labels(s: [objs], fill: int = -1, shape: ints = none)",
     "As to_tensor, with the int32 number of each cell's member in place of its colour.",
     ShapeRule::kAsk, [](Call& call) { return Values{BoxesOf(call, BatchOf(call), true)}; }},
    {"grid_ok(x: [int|vec|grid|cells|obj|objs])", "Booleans [n]: the items that have not failed.",
     ShapeRule::kAsk, [](Call& call) { return Values{Flatten(Headers(BatchOf(call).value).ok)}; }},
};

}  // namespace

std::span<const Op> ItemTensorOps() { return kOps; }

}  // namespace tensord::ops
