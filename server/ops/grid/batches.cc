// The ops that move items between batches, and that score candidates.
#include <algorithm>
#include <array>

#include "server/ops/grid/family.h"
#include "server/ops/grid/items.h"

namespace tensord::ops {
namespace {

namespace grid = kernels::grid;

constexpr int64_t kRoomSteps = grid::kMaxArea / grid::kRoomStep + 1;

// Shown to a kernel as it is.
Items Table(Value x) { return {x}; }

// A column with the number of members in the sets up to and with each.
Value MemberEnds(const Items& sets) {
  const Items sizes = LaunchItems({ItemOp::kSize, sets.count(), ItemKind::kInt}, {&sets, 1});
  return Scan(ReduceOp::kSum, IntColumn(sizes), 0);
}

Values Explode(Call& call) {
  const Items sets = ItemsOf(call)[0];
  Value ends = MemberEnds(sets);
  const Items areas =
      LaunchItems({ItemOp::kLargestMember, sets.count(), ItemKind::kInt}, {&sets, 1});
  // Both in one number. Infer tries 0 and 1, so these differ in the count and in the room.
  const Value both = (GreatestOf(ends) - 1) * kRoomSteps + AtLeast(RoomSteps(IntColumn(areas)), 1);
  const int64_t measured = call.Measure(AtLeast(both, 0), {&ends});
  const int64_t members = measured == 0 ? 0 : measured / kRoomSteps + 1;
  const int room = RoomFor(measured % kRoomSteps * grid::kRoomStep);
  const std::array operands = {sets, Table(Cast(ends, DType::kInt32))};
  return {
      LaunchItems({ItemOp::kMembers, sets.count(), ItemKind::kObj, room, members}, operands).value,
      LaunchItems({ItemOp::kOwners, sets.count(), ItemKind::kInt, 0, members}, operands).value};
}

absl::Status ComplainOfMembers(std::span<const int64_t> patches, int64_t offender) {
  return graph::MakeError(
      ErrorKind::kValue,
      fmt::format("the sets have {} members, but there are {} patches", offender - 1, patches[0]));
}

Values Collect(Call& call) {
  const std::vector<Items> given = ItemsOf(call);
  const Items& patches = given[0];
  const Items& sets = given[1];
  Value ends = MemberEnds(sets);
  if (patches.count() != 1) {
    const Value total = GreatestOf(ends);
    const Value offender = OnlyWhere(~Is(total, patches.count()), total + 1);
    ends = ends + CheckBelow(offender, 1, ComplainOfMembers, {patches.count()});
  }
  const std::array operands = {sets, Table(Cast(ends, DType::kInt32)), patches};
  return {
      LaunchGrowing(call, {ItemOp::kCollect, sets.count(), patches.kind, grid::kMaxArea}, operands)
          .value};
}

Values Take(Call& call) {
  const std::vector<Items> operands = ItemsOf(call);
  const Items& x = operands[0];
  return {LaunchItems({ItemOp::kTake, operands[1].count(), x.kind, x.room()}, operands).value};
}

// In rounds, since the launches of one round are independent, and so run as one.
Items Join(std::vector<Items> parts) {
  do {
    std::vector<Items> joined;
    for (size_t first = 0; first < parts.size(); first += grid::kMostOperands) {
      const auto group = std::span(parts).subspan(
          first, std::min<size_t>(grid::kMostOperands, parts.size() - first));
      ItemLaunch launch = {ItemOp::kJoin, 0, group[0].kind};
      for (const Items& part : group) {
        launch.tasks += part.count();
        launch.room = std::max(launch.room, part.room());
      }
      joined.push_back(LaunchItems(launch, group));
    }
    parts = std::move(joined);
  } while (parts.size() > 1);
  return parts[0];
}

Values Concatenate(Call& call) {
  std::vector<Items> parts = ItemsOf(call);
  CheckAlike(call, parts);
  return {Join(std::move(parts)).value};
}

Values Compact(Call& call) {
  const Items x = ItemsOf(call)[0];
  const Value areas = OnlyWhere(OkColumn(x), AreaOf(SizeColumn(x)));
  const int room = RoomFor(grid::kRoomStep * call.Measure(RoomSteps(areas)));
  return {LaunchItems({ItemOp::kJoin, x.count(), x.kind, room}, {&x, 1}).value};
}

void CheckCovers(std::string_view name, const Items& given, const Items& outputs) {
  if (given.count() == 1 || given.count() == outputs.count()) return;
  Reject(ErrorKind::kValue, "{} has {} items, but there are {} outputs", name, given.count(),
         outputs.count());
}

Values Match(Call& call) {
  const std::vector<Items> given = ItemsOf(call);
  const Items& outputs = given[0];
  std::vector<Items> verdicts;
  for (const Items& candidate : std::span(given).subspan(1)) {
    CheckCovers(fmt::format("candidate {}", verdicts.size()), candidate, outputs);
    verdicts.push_back(LaunchItems({ItemOp::kEqual, outputs.count(), ItemKind::kInt},
                                   std::array{candidate, outputs}));
  }
  const Shape shape = {std::ssize(verdicts), outputs.count()};
  if (verdicts.empty()) return {Constant(call.graph(), false, DType::kBool, shape)};
  return {Reshape(Cast(IntColumn(Join(std::move(verdicts))), DType::kBool), shape)};
}

Values Score(Call& call) {
  const std::vector<Items> given = ItemsOf(call);
  CheckCovers("inputs", given[0], given[1]);
  const Value table = call.Input("candidates");
  if (table.dtype() != DType::kInt32 || table.rank() != 3 || table.shape()[2] != grid::kStepWords) {
    Reject(ErrorKind::kValue, "candidates must be int32 [candidates, steps, {}], but got {}",
           grid::kStepWords, ToString(table.type()));
  }
  const int64_t candidates = table.shape()[0];
  const int64_t steps = table.shape()[1];
  if (steps > grid::kMostSteps) {
    Reject(ErrorKind::kValue, "candidates of {} steps; the limit is {}", steps, grid::kMostSteps);
  }
  const int words = RowWords(ItemKind::kObjs, StatedRoom(call).value_or(grid::kMaxArea));
  // Any step may fill its register, and a long launch must not pass for a brief one.
  const int64_t work = (steps + 1) * std::max(words, given[0].words());
  const std::array operands = {given[0], given[1],
                               Table(Reshape(table, {candidates, steps * grid::kStepWords}))};
  return {LaunchJob(call.Bool("until_miss") ? ItemOp::kScoreUntilMiss : ItemOp::kScore, candidates,
                    words, {DType::kBool, {candidates, given[1].count()}}, work, operands)};
}

constexpr Op kOps[] = {
    {"grid_explode(s: [objs])",
     "A batch of obj with all the members of all the sets, in order, and a batch of int with the "
     "position of each one's set. A failed set has none.",
     ShapeRule::kAsk, Explode, 2},
    {"grid_collect(patches: [cells|obj], s: [objs], capacity: int = none) -> [cells|obj]",
     "For each set, the patches that stand for its members as explode orders them, combined. It "
     "fails where the set or any of those has.",
     ShapeRule::kAsk, Collect},
    {"grid_take(x: [int|vec|grid|cells|obj|objs], positions: [int]) -> "
     "[int|vec|grid|cells|obj|objs]",
     "The items of x at these positions; from the end, if negative. One out of range fails.",
     ShapeRule::kAsk, Take},
    {"grid_concat(*batches: [int|vec|grid|cells|obj|objs]) -> [int|vec|grid|cells|obj|objs]",
     "The items of all the batches, in order.", ShapeRule::kAsk, Concatenate},
    {"grid_compact(x: [grid|cells|obj|objs]) -> [grid|cells|obj|objs]",
     "x, with no more capacity than its largest item needs.", ShapeRule::kAsk, Compact},
    {"grid_match(outputs: [int|vec|grid|cells|obj|objs], *candidates: "
     "[int|vec|grid|cells|obj|objs])",
     "Booleans [candidates, outputs]: where each candidate equals the outputs. A failed item, or "
     "one of another kind, does not.",
     ShapeRule::kAsk, Match},
    {"grid_score(candidates: index, inputs: [int|vec|grid|cells|obj|objs], "
     "outputs: [int|vec|grid|cells|obj|objs], until_miss: bool = false, capacity: int = none)",
     "As match, for a table of candidate programs that run on the inputs. With until_miss, a "
     "candidate counts as missing every pair after the first that it misses.",
     ShapeRule::kAsk, Score},
};

}  // namespace

std::span<const Op> BatchOps() { return kOps; }

}  // namespace tensord::ops
