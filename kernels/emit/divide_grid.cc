// Grid ops: a warp for each item, with its scratch in shared memory. A row may have room for an
// item that is too large for that, though it seldom holds one. So only a few further warps have a
// slot of device memory, and they take all such items. A score's runs of candidates all need one.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "kernels/emit/divide.h"
#include "kernels/emit/share.h"
#include "kernels/emit/space.h"
#include "kernels/grid/launch.h"
#include "kernels/grid/scratch.h"

namespace tensord::kernels::emit {
namespace {

// Shared memory serves any item of so many cells.
constexpr int kSharedArea = 32 * 32;
// For each multiprocessor.
constexpr int64_t kMostSlots = 24;
constexpr int64_t kItemSlotBytes = 256 << 10;
constexpr int64_t kScoreSlotBytes = 8 << 20;
// Or the slots may take this share of what the items' rows do.
constexpr int64_t kRowBytesPerSlotByte = 4;
// Past so many, a warp takes several items.
constexpr int64_t kMostItemWarps = 1 << 16;
// A run's first candidate shares no step, but short runs even out the warps' loads.
constexpr int64_t kShortestRun = 16;
constexpr int64_t kLongestRun = 128;
constexpr int64_t kWordBytes = sizeof(int32_t);

// Of an op on items that have at most so many cells.
int ItemScratchWords(const grid::Job& job, int most_area) {
  const auto room = [&](int operand) {
    return std::min(grid::RoomOfRow(std::max(job.sources[operand].words, 0)), most_area);
  };
  const bool has_sets = grid::KindOfRow(std::max(job.sources[0].words, 0)) == grid::kObjs;
  const int members = std::max(room(0), room(grid::SurveyedOperands(job.op) - 1));
  return grid::ScratchWordsOfOp(job.op, room(0), has_sets ? members : 0);
}

int SharedWords(const grid::Job& job) {
  return job.Scores() ? kSharedArea : ItemScratchWords(job, kSharedArea);
}

// 0 if no task can need a slot.
int64_t SlotWords(const grid::Job& job) {
  constexpr int64_t kLineWords = 32;
  const int64_t words =
      job.Scores() ? RegisterWords(job) + ScratchWords(job) : ItemScratchWords(job, grid::kMaxArea);
  return job.Scores() || words > SharedWords(job) ? RoundUp(words, kLineWords) : 0;
}

int64_t SlotsFor(const grid::Job& job, const Target& target) {
  int64_t tasks = job.tasks;
  int64_t bytes = kItemSlotBytes * target.multiprocessors;
  if (job.Scores()) {
    tasks = CeilDiv(tasks, kShortestRun);
    bytes = kScoreSlotBytes * target.multiprocessors;
  } else {
    const int64_t row_words = std::max(job.words, job.sources[0].words);
    bytes = std::max(bytes, tasks * row_words * kWordBytes / kRowBytesPerSlotByte);
  }
  const int64_t affordable = bytes / (SlotWords(job) * kWordBytes);
  return std::max<int64_t>(std::min({tasks, affordable, kMostSlots * target.multiprocessors}), 1);
}

int64_t Pair(int32_t low, int32_t high) { return int64_t{high} << 32 | static_cast<uint32_t>(low); }

// As a grid::Job lies in memory. Its padding is 0, so that equal launches compare equal.
void AddJob(Pass& pass, const grid::Job& job) {
  static_assert(sizeof(grid::Job) == (3 + 2 * grid::kMostOperands) * sizeof(uint64_t));
  AddConstants(pass, {Pair(static_cast<int32_t>(job.op), job.tasks), job.words,
                      std::bit_cast<int64_t>(job.output)});
  for (const grid::Source& source : job.sources) {
    AddConstants(pass, {source.word, Pair(source.rows, source.words)});
  }
}

grid::Job JobOf(const LaunchArgs& args, absl::FunctionRef<uint64_t(MemoryRange)> address_of) {
  const auto word = [&](const Argument& argument, int64_t element_bytes) {
    if (argument.memory == nullptr) return argument.scalar;
    return address_of({*argument.memory, argument.offset * element_bytes});
  };
  grid::Job job = grid::OutlineOf(args.parameters);
  job.output = std::bit_cast<int*>(word(args.output, job.Scores() ? 1 : kWordBytes));
  for (size_t i = 0; i < args.operands.size(); ++i) {
    job.sources[i].word = static_cast<grid::Wide>(word(args.operands[i], kWordBytes));
  }
  return job;
}

}  // namespace

Recipe DivideGrid(const Geometry& geometry, const Target& target) {
  const grid::Job job = grid::OutlineOf(geometry.parameters);
  Recipe recipe;
  recipe.form.method = Method::kGrid;
  if (const int64_t words = SlotWords(job); words > 0) {
    recipe.scratch_bytes = SlotsFor(job, target) * words * kWordBytes;
  }
  return recipe;
}

Pass SharedPass(std::span<const LaunchArgs> launches,
                absl::FunctionRef<uint64_t(MemoryRange)> address_of) {
  absl::InlinedVector<grid::Job, ir::kMostTogether> jobs;
  int64_t scratch_bytes = 0;
  int64_t slot_words = 0;
  int64_t shared_words = 0;
  for (const LaunchArgs& args : launches) {
    const grid::Job& job = jobs.emplace_back(JobOf(args, address_of));
    scratch_bytes = std::max(scratch_bytes, args.schedule.scratch_bytes);
    slot_words = std::max(slot_words, SlotWords(job));
    shared_words = std::max<int64_t>(shared_words, SharedWords(job));
  }
  const int64_t slots = slot_words > 0 ? scratch_bytes / (slot_words * kWordBytes) : 0;

  const auto is_doubtful = [](const grid::Job& job) { return SlotWords(job) > 0; };
  std::ranges::partition(jobs, is_doubtful);
  std::array<int64_t, ir::kMostTogether> starts = {};
  int64_t tasks = 0;
  int64_t doubtful_tasks = 0;
  int64_t items = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    grid::Job& job = jobs[i];
    if (job.Scores()) {
      const int64_t run = std::clamp(CeilDiv(job.tasks, slots), kShortestRun, kLongestRun);
      job.tasks = static_cast<int>(CeilDiv(job.tasks, run));
    } else {
      items += job.tasks;
    }
    starts[i] = std::exchange(tasks, tasks + job.tasks);
    if (is_doubtful(job)) doubtful_tasks = tasks;
  }
  std::fill(starts.begin() + std::ssize(jobs), starts.end(), tasks);
  jobs.resize(ir::kMostTogether);

  Pass pass = {.grid = {static_cast<uint32_t>(slots + std::min(items, kMostItemWarps)), 1, 1},
               .block = {kWarp, 1, 1},
               .constants = {slots > 0 ? address_of({*launches[0].scratch}) : 0},
               .shared_bytes = static_cast<uint32_t>(shared_words * kWordBytes)};
  AddConstants(pass, {slots, slot_words, shared_words, tasks, doubtful_tasks});
  pass.constants.insert(pass.constants.end(), starts.begin(), starts.end());
  for (const grid::Job& job : jobs) AddJob(pass, job);
  return pass;
}

}  // namespace tensord::kernels::emit
