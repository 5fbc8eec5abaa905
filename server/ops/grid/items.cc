#include "server/ops/grid/items.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/arithmetic.h"
#include "kernels/grid/launch.h"
#include "server/graph/special.h"

namespace tensord::ops {
namespace {

namespace grid = kernels::grid;

constexpr auto kKindNames =
    std::to_array<std::string_view>({"", "int", "vec", "grid", "cells", "obj", "objs"});

bool NamesKinds(const OperandSpec& spec) {
  return std::ranges::count(kKindNames, spec.takes[0]) > 0;
}

// How many ints an operand that does not name kinds can be.
int64_t ChoiceCount(const OperandSpec& spec) {
  if (spec.takes[0] == "color") return grid::kColors;
  return spec.takes[0] == "mode" ? 8 : std::ssize(spec.takes);
}

int PartOfLiteral(const OperandSpec& spec, double part) {
  if (part == std::trunc(part) && std::abs(part) < 0x1p32 &&
      graph::Fits(static_cast<int64_t>(part), DType::kInt32)) {
    return static_cast<int>(part);
  }
  Reject(ErrorKind::kValue, "{} must be whole and fit in 32 bits, but got {}", spec.name, part);
}

Items ItemsOfLiteral(graph::Graph& graph, const OperandSpec& spec, const Literal& literal) {
  if (graph::IsFloat(literal)) {
    Reject(ErrorKind::kType, "{} cannot be the float {}", spec.name, graph::ToString(literal));
  }
  const ItemKind kind = graph::IsComplex(literal) ? ItemKind::kVec : ItemKind::kInt;
  const std::complex<double> parts = graph::ToComplex(literal);
  const grid::Item number =
      NumberItem(kind, PartOfLiteral(spec, parts.real()), PartOfLiteral(spec, parts.imag()));
  const int64_t word = int64_t{number.row()} << 32 | static_cast<uint32_t>(number.column());
  return {Constant(graph, word, DType::kInt64), kind, number};
}

bool IsBatch(const ir::TensorType& type) {
  if (type.dtype != DType::kInt32 || type.rank() != 2 || type.shape[0] > kMaxItems ||
      type.shape[1] > RowWords(ItemKind::kObjs, grid::kMaxArea)) {
    return false;
  }
  const auto words = static_cast<int>(type.shape[1]);
  const ItemKind kind = grid::KindOfRow(words);
  const int room = grid::RoomOfRow(words);
  return kind != ItemKind::kFailed && kind <= ItemKind::kObjs && room <= grid::kMaxArea &&
         room % grid::kRoomStep == 0 && RowWords(kind, room) == words;
}

Items ItemsOfOperand(graph::Graph& graph, const OperandSpec& spec, const Operand& operand) {
  const auto* rows = std::get_if<Value>(&operand);
  if (rows != nullptr && !IsBatch(rows->type())) {
    Reject(ErrorKind::kType, "{} is {}, which is no batch of items; grid_from_tensor makes one",
           spec.name, ToString(rows->type()));
  }
  const Items items =
      rows != nullptr ? Items::Of(*rows) : ItemsOfLiteral(graph, spec, std::get<Literal>(operand));
  const std::string_view given = kKindNames[items.kind];
  const bool chooses = !NamesKinds(spec);
  if (chooses ? items.kind != ItemKind::kInt : std::ranges::count(spec.takes, given) == 0) {
    Reject(ErrorKind::kType, "{} must be of the kind {}, but got {}", spec.name,
           chooses ? "int" : fmt::format("{}", fmt::join(spec.takes, " or ")), given);
  }
  if (chooses && items.number &&
      (items.number->value() < 0 || items.number->value() >= ChoiceCount(spec))) {
    Reject(ErrorKind::kValue, "{} must be from 0 to {}, but got {}", spec.name,
           ChoiceCount(spec) - 1, items.number->value());
  }
  return items;
}

Value HeaderWord(const Items& x, int64_t word) {
  return Cast(SliceAxis(x.value, 1, word, 1), DType::kInt64);
}

}  // namespace

Items Items::Of(Value rows) { return {rows, grid::KindOfRow(static_cast<int>(rows.shape()[1]))}; }

std::vector<Items> ItemsOf(const Call& call) {
  std::vector<Items> all;
  for (size_t i = 0; i < call.operands().size(); ++i) {
    if (call.Spec(i).type != OperandType::kItems) continue;
    all.push_back(ItemsOfOperand(call.graph(), call.Spec(i), call.operands()[i]));
  }
  return all;
}

void CheckAlike(const Call& call, std::span<const Items> operands) {
  for (size_t i = 1; i < operands.size(); ++i) {
    const OperandSpec& spec = call.Spec(i);
    if (spec.takes != call.Spec(i - 1).takes || spec.takes.back() == "vec") continue;
    if (operands[i].kind == operands[i - 1].kind) continue;
    Reject(ErrorKind::kType, "its operands must be of one kind, but got {} and {}",
           kKindNames[operands[i - 1].kind], kKindNames[operands[i].kind]);
  }
}

ItemKind ResultKind(const Call& call, std::span<const Items> operands) {
  const std::vector<std::string>& gives = call.signature().gives;
  auto kind = static_cast<ItemKind>(std::ranges::find(kKindNames, gives[0]) - kKindNames.begin());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (call.Spec(i).takes == gives) kind = std::max(kind, operands[i].kind);
  }
  return kind;
}

int64_t CommonCount(std::span<const Items> operands) {
  int64_t count = 1;
  for (const Items& operand : operands) {
    if (operand.count() == 1) continue;
    if (count != 1 && count != operand.count()) {
      Reject(ErrorKind::kValue, "cannot pair a batch of {} items with one of {}", count,
             operand.count());
    }
    count = operand.count();
  }
  return count;
}

int RoomFor(int64_t cells) {
  return static_cast<int>(
      kernels::RoundUp(std::clamp<int64_t>(cells, 0, grid::kMaxArea), grid::kRoomStep));
}

std::optional<int> StatedRoom(const Call& call) {
  if (!call.Has("capacity")) return std::nullopt;
  const int64_t cells = call.Int("capacity");
  if (cells < 1) Reject(ErrorKind::kValue, "capacity must be at least 1, but got {}", cells);
  return RoomFor(cells);
}

Value LaunchJob(ItemOp op, int64_t tasks, int words, const ir::TensorType& type, int64_t work,
                std::span<const Items> operands) {
  if (type.shape[0] > kMaxItems) {
    Reject(ErrorKind::kValue, "a batch of {} items; the limit is {}", type.shape[0], kMaxItems);
  }
  grid::Parameters parameters = {static_cast<int64_t>(op), tasks, words};
  Values values;
  for (const Items& operand : operands) {
    parameters.operands[values.size()] = {operand.count(), operand.words()};
    values.push_back(operand.value);
  }
  return graph::Special({.skeleton = ir::Skeleton::kGrid,
                         .type = type,
                         .work = work,
                         .parameters = ir::ToParameters(parameters)},
                        values);
}

Items LaunchItems(const ItemLaunch& launch, std::span<const Items> operands) {
  constexpr int64_t kWorkPerWord = 16;
  const int words = RowWords(launch.kind, launch.room);
  int widest = words;
  for (const Items& operand : operands) widest = std::max(widest, operand.words());
  return Items::Of(LaunchJob(launch.op, launch.tasks, words,
                             {DType::kInt32, {launch.rows.value_or(launch.tasks), words}},
                             kWorkPerWord * widest / words, operands));
}

// Where room for the worst case would be much, a first run with none finds what is needed. That
// ends a segment, so it is not worth it for a few items.
Items LaunchGrowing(const Call& call, ItemLaunch launch, std::span<const Items> operands) {
  constexpr int kSmallRoom = 4096;
  constexpr int64_t kLittleMemory = 2 << 20;
  if (const std::optional<int> stated = StatedRoom(call)) {
    launch.room = std::min(launch.room, *stated);
  } else if (launch.room > kSmallRoom && launch.tasks * launch.room > kLittleMemory &&
             call.CanMeasure()) {
    const Items cramped = LaunchItems({launch.op, launch.tasks, launch.kind}, operands);
    launch.room = RoomFor(grid::kRoomStep * call.Measure(RoomSteps(AreaOf(SizeColumn(cramped)))));
  }
  return LaunchItems(launch, operands);
}

Value OkColumn(const Items& x) { return Is(HeaderWord(x, 0) & 0xff, x.kind); }
Value SizeColumn(const Items& x) { return HeaderWord(x, 1); }
Value IntColumn(const Items& ints) { return HeaderWord(ints, 2); }

Value GreatestOf(Value x) {
  if (x.type().size() == 0) return Constant(x.graph(), int64_t{0}, DType::kInt64, {1});
  return Reduce(ReduceOp::kMax, Flatten(x), {0});
}

Value RoomSteps(Value areas) {
  const Value most = AtMost(GreatestOf(areas), grid::kMaxArea);
  return FloorDivide(most + (grid::kRoomStep - 1), Like(most, int64_t{grid::kRoomStep}));
}

}  // namespace tensord::ops
