// Batches of grids, patches, sets and numbers, as formulas see them. kernels/grid/item.h has their
// layout.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/grid/job.h"
#include "server/ops/grid/words.h"

namespace tensord::ops {

using ItemKind = kernels::grid::Kind;
using ItemOp = kernels::grid::Op;

inline constexpr int64_t kMaxItems = 0x7fffffff;

// An operand of Skeleton::kGrid.
struct Items {
  // A matrix, or the scalar that stands for a literal.
  Value value;
  ItemKind kind = ItemKind::kFailed;
  // Of a literal.
  std::optional<kernels::grid::Item> number;

  // From a launch's result, or a client's matrix that has been checked.
  static Items Of(Value rows);

  int64_t count() const { return number ? 1 : value.shape()[0]; }
  int words() const { return number ? -kind : static_cast<int>(value.shape()[1]); }
  int room() const { return number ? 0 : kernels::grid::RoomOfRow(words()); }
};

// The call's operands whose types are in brackets, each checked against that.
std::vector<Items> ItemsOf(const Call& call);
// Rejects two that differ, unless the signature lets both be only ints or vecs.
void CheckAlike(const Call& call, std::span<const Items> operands);
// The signature's only one. Of several, the greatest among the operands that may have the same.
ItemKind ResultKind(const Call& call, std::span<const Items> operands);
// What their counts broadcast to.
int64_t CommonCount(std::span<const Items> operands);

// Room for at least so many cells, or for all that a box can have.
int RoomFor(int64_t cells);
// From the attribute `capacity`, if it is given.
std::optional<int> StatedRoom(const Call& call);

struct ItemLaunch {
  ItemOp op;
  int64_t tasks;
  ItemKind kind;
  int room = 0;
  // Of the result, if they are not the tasks.
  std::optional<int64_t> rows;
};

Items LaunchItems(const ItemLaunch& launch, std::span<const Items> operands);
// For a result that is no batch. `work` is for each of its elements.
Value LaunchJob(ItemOp op, int64_t tasks, int words, const ir::TensorType& type, int64_t work,
                std::span<const Items> operands);
// For an op whose results may be larger than its operands. The launch's room is enough for any.
Items LaunchGrowing(const Call& call, ItemLaunch launch, std::span<const Items> operands);

// The parts of the headers, as columns. The numbers are int64.
Value OkColumn(const Items& x);
Value IntColumn(const Items& ints);
// The height in the low half and the width in the high. An item that lacked room still has one.
Value SizeColumn(const Items& x);
inline Value HeightOf(Value size) { return size & 0xffff; }
inline Value WidthOf(Value size) { return (size >> 16) & 0xffff; }
inline Value AreaOf(Value size) { return HeightOf(size) * WidthOf(size); }

// Of int64 numbers that are not negative; 0 for none.
Value GreatestOf(Value x);
// The greatest, in steps of room, for Call::Measure.
Value RoomSteps(Value areas);

}  // namespace tensord::ops
