// Between batches of items and ordinary tensors. A broadcast of a computed value would end a
// kernel, so these formulas broadcast first and compute afterwards.
#include <array>

#include "server/ops/grid/family.h"
#include "server/ops/grid/items.h"

namespace tensord::ops {
namespace {

namespace grid = kernels::grid;

constexpr int64_t kWordBytes = 4;
constexpr int64_t kHeaderBytes = kWordBytes * grid::kHeaderWords;

// Without wrapping to something small.
Value AsInt64(Value x) {
  return Cast(x.dtype() == DType::kUInt64 ? AtMost(x, INT64_MAX) : x, DType::kInt64);
}

// Each element's position on these axes, counted row by row.
Value PositionsIn(graph::Graph& graph, const Shape& shape, const Shape& counted) {
  return Broadcast(Iota(graph, counted), shape);
}

enum class Flaw : uint8_t { kNumber, kColor, kSize, kTooLarge };

absl::Status ComplainOfItem(std::span<const int64_t> parameters, int64_t offender) {
  constexpr auto kTexts = std::to_array<std::string_view>(
      {"item {} does not fit in 32 bits", "item {} has a colour outside 0 to 9",
       "item {} needs a size from 1 by 1 to {} by {}", "item {} is larger than {} by {}"});
  return graph::MakeError(
      ErrorKind::kValue,
      fmt::format(fmt::runtime(kTexts[parameters[0]]), offender - 1, parameters[1], parameters[2]));
}

// x, whose first axis counts items. Where it is not `good` it is 0, and the op fails.
Value Require(Value x, Value good, Flaw flaw, const Shape& frame = {0, 0}) {
  const Value offender = OnlyWhere(~good, Broadcast(IotaAlong(x, 0), x.shape()) + 1);
  return OnlyWhere(good, x) +
         CheckBelow(offender, 1, ComplainOfItem, {static_cast<int64_t>(flaw), frame[0], frame[1]});
}

Value NumbersFrom(Value x) {
  const ItemKind kind = x.rank() == 1 ? ItemKind::kInt : ItemKind::kVec;
  const Shape shape = {x.shape()[0], RowWords(kind, 0)};
  const Value word = PositionsIn(x.graph(), shape, {shape[1]});
  // Words 2 and 3 are a vec's parts, or an int twice.
  const Value part =
      AsInt64(Gather(Reshape(x, {shape[0], x.rank()}), AtMost(word & 1, x.rank() - 1), 1));
  const Value number = Require(part, IsBetween(part, INT32_MIN, INT32_MAX), Flaw::kNumber);
  const Value words = OnlyWhere(IsBetween(word, 2, 3), number);
  return Cast(Select(Is(word, 0), Like(word, int64_t{kind}), words), DType::kInt32);
}

// Each grid's size, packed as in its header, as [n, 1, 1] or a scalar. 0 fails its item.
Value SizesFrom(const Call& call, int64_t count, const Shape& frame) {
  if (!call.HasInput("sizes")) {
    return Constant(call.graph(), frame[0] + (frame[1] << 16), DType::kInt64);
  }
  const Value sizes = call.Input("sizes");
  if (sizes.shape() != Shape{count, 2}) {
    Reject(ErrorKind::kValue, "sizes must be [{},2], but got {}", count, ToString(sizes.shape()));
  }
  const Value height = AsInt64(SliceAxis(sizes, 1, 0, 1));
  const Value width = AsInt64(SliceAxis(sizes, 1, 1, 1));
  const Value fits = IsBetween(height, 1, frame[0]) & IsBetween(width, 1, frame[1]);
  const Value has_failed = Is(height, -1) & Is(width, -1);
  const Value size = OnlyWhere(fits, height + (width << 16));
  return Reshape(Require(size, fits | has_failed, Flaw::kSize, frame), {count, 1, 1});
}

// Works out each byte of each word, and adds them up.
Value GridsFrom(const Call& call, Value x) {
  const int64_t count = x.shape()[0];
  const Shape frame = {x.shape()[1], x.shape()[2]};
  if (std::ranges::min(frame) < 1 || std::ranges::max(frame) > grid::kMaxSide) {
    Reject(ErrorKind::kValue, "a grid's sides must be from 1 to {}, but got {}", grid::kMaxSide,
           ToString(x.type()));
  }
  const int64_t area = frame[0] * frame[1];
  const Shape shape = {count, RowWords(ItemKind::kGrid, RoomFor(area)), kWordBytes};
  const Value sizes = SizesFrom(call, count, frame);
  const Value size = Broadcast(sizes, shape);
  const Value byte = PositionsIn(x.graph(), shape, {shape[1], kWordBytes});
  const Value cell = byte - kHeaderBytes;
  const Value inside = LessEqual(Like(cell, false), cell) & Less(cell, AreaOf(size));
  const Value place = call.HasInput("sizes")
                          ? cell - FloorDivide(cell, WidthOf(size)) * (WidthOf(size) - frame[1])
                          : cell;
  const Value given = Gather(Reshape(x, {count, area, 1}), OnlyWhere(inside, place), 1);
  const Value color = OnlyWhere(inside, AsInt64(given));
  const Value bits = Require(color, IsBetween(color, 0, grid::kColors - 1), Flaw::kColor)
                     << (byte & 3) * 8;
  const Value kind = OnlyWhere(~Is(size, 0), Like(size, int64_t{ItemKind::kGrid}));
  const Value parts = Select(Is(byte, 0), kind, Select(Is(byte, kWordBytes), size, bits));
  return Cast(Reshape(Reduce(ReduceOp::kSum, parts, {2}), {count, shape[1]}), DType::kInt32);
}

Values FromTensor(Call& call) {
  const Value x = call.Input("x");
  const bool has_numbers = x.rank() == 1 || (x.rank() == 2 && x.shape()[1] == 2);
  if (x.rank() != 3 && (!has_numbers || call.HasInput("sizes"))) {
    Reject(ErrorKind::kValue,
           "takes grids [n,height,width], or with no sizes ints [n] or vecs [n,2], but got {}",
           ToString(x.type()));
  }
  return {has_numbers ? NumbersFrom(x) : GridsFrom(call, x)};
}

Shape StatedFrame(const Call& call) {
  Shape frame = call.Ints("shape");
  if (frame.size() == 2 && std::ranges::min(frame) >= 0) return frame;
  Reject(ErrorKind::kValue, "shape must be a height and a width, but got {}", ToString(frame));
}

// The least height and width that hold every item.
Shape MeasuredFrame(const Call& call, Value sizes) {
  const auto last = [](Value sides) { return AtMost(GreatestOf(sides), grid::kMaxSide) - 1; };
  // Both in one number. Infer tries 0 and 1, so these differ in both sides.
  const Value both = last(HeightOf(sizes)) * grid::kMaxSide + last(WidthOf(sizes)) + 1;
  const int64_t measured = call.Measure(AtLeast(both, 0));
  if (measured == 0) return {0, 0};
  return {(measured - 1) / grid::kMaxSide + 1, (measured - 1) % grid::kMaxSide + 1};
}

// The `length` bytes at each of these offsets from the first cell of a row, as a number.
Value BytesAt(Value rows, Value offsets, int64_t length) {
  const Value word = AtMost((offsets >> 2) + grid::kHeaderWords, rows.shape()[1] - 1);
  const Value words = AsInt64(Gather(Reshape(rows, Splice(rows.shape(), 2, 0, {1})), word, 1));
  return (words >> (offsets & 3) * 8) & ((int64_t{1} << 8 * length) - 1);
}

enum class Plane : uint8_t { kColors, kLabels };

Value BoxesOf(const Call& call, const Items& x, Plane plane) {
  const DType dtype = plane == Plane::kLabels ? DType::kInt32 : DType::kInt8;
  const Value fill = Constant(call.graph(), call.Scalar("fill"), dtype);
  Value sizes = OnlyWhere(OkColumn(x), SizeColumn(x));
  const Shape frame = call.Has("shape") ? StatedFrame(call) : MeasuredFrame(call, sizes);
  const Value fits =
      IsBetween(HeightOf(sizes), 0, frame[0]) & IsBetween(WidthOf(sizes), 0, frame[1]);
  sizes = Require(sizes, fits, Flaw::kTooLarge, frame);

  const Shape shape = {x.count(), frame[0], frame[1]};
  const Value size = Broadcast(Reshape(sizes, {x.count(), 1, 1}), shape);
  const Value row = PositionsIn(call.graph(), shape, {frame[0], 1});
  const Value column = PositionsIn(call.graph(), shape, {frame[1]});
  const Value cell = row * WidthOf(size) + column;
  const Value color = BytesAt(x.value, cell, 1);
  const Value present =
      Less(row, HeightOf(size)) & Less(column, WidthOf(size)) & IsBetween(color, 0, INT8_MAX);
  if (plane == Plane::kColors) return Select(present, Cast(color, dtype), fill);
  const Value first_label = (AreaOf(size) + 3) & ~3;
  return Select(present, Cast(BytesAt(x.value, first_label + cell * 2, 2), dtype), fill);
}

Items BatchOf(const Call& call) {
  const Items x = ItemsOf(call)[0];
  return x.number ? LaunchItems({ItemOp::kJoin, 1, x.kind}, {&x, 1}) : x;
}

Values ToTensor(Call& call) {
  const Items x = BatchOf(call);
  if (x.kind >= ItemKind::kGrid) return {BoxesOf(call, x, Plane::kColors)};
  if (call.Has("shape")) Reject(ErrorKind::kValue, "a batch of ints or vecs takes no shape");
  const bool has_ints = x.kind == ItemKind::kInt;
  const Value numbers = Select(OkColumn(x), SliceAxis(x.value, 1, 2, has_ints ? 1 : 2),
                               Constant(call.graph(), call.Scalar("fill"), DType::kInt32));
  return {has_ints ? Flatten(numbers) : numbers};
}

Values LabelsOf(Call& call) { return {BoxesOf(call, BatchOf(call), Plane::kLabels)}; }

Values OkFlags(Call& call) { return {Flatten(OkColumn(BatchOf(call)))}; }

constexpr Op kOps[] = {
    {"grid_from_tensor(x: bits, sizes: index = none)",
     "A batch of int from [n], of vec from [n, 2], or of grid from [n, height, width]. With sizes, "
     "[n, 2], each grid is that much of its top left, and has failed where its size is (-1, -1).",
     ShapeRule::kAsk, FromTensor},
    {"grid_to_tensor(x: [int|vec|grid|cells|obj|objs], fill: int = -1, shape: ints = none)",
     "int32 [n] for ints and [n, 2] for vecs. For the rest, int8 [n, height, width] with the "
     "colours of each box at its top left; cells count as 0. That is the given shape, or the least "
     "that holds all. Failed items, and places with no cell, get fill.",
     ShapeRule::kAsk, ToTensor},
    {"grid_labels(s: [objs], fill: int = -1, shape: ints = none)",
     "As to_tensor, with the int32 number of each cell's member in place of its colour.",
     ShapeRule::kAsk, LabelsOf},
    {"grid_ok(x: [int|vec|grid|cells|obj|objs])", "Booleans [n]: the items that have not failed.",
     ShapeRule::kAsk, OkFlags},
};

}  // namespace

std::span<const Op> ItemTensorOps() { return kOps; }

}  // namespace tensord::ops
