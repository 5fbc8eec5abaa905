// Threads take runs of items from all the jobs of a launch.
#include "kernels/cpu/grid/program.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "absl/container/inlined_vector.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/grid/team.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/memory.h"
#include "kernels/grid/launch.h"
#include "kernels/grid/task.h"

namespace tensord::kernels::cpu {

// Overloads the shared one, so that there is one copy, with the ops' arguments in registers.
[[gnu::noinline, gnu::flatten]] static void Apply(LoneTeam& team, grid::Op op, grid::Result& out,
                                                  const grid::Item& a, const grid::Item& b,
                                                  const grid::Item& c) {
  grid::Apply(team, op, out, a, b, c);
}

namespace {

// Work is in nanoseconds, roughly. A run is far more than it costs to claim one, and a thread's
// share is more than it costs to wake it.
constexpr int64_t kRunWork = 32'000;
constexpr int64_t kThreadWork = 64'000;
// A task's first candidate shares no steps, so a score's runs are longer.
constexpr int64_t kScoreRunWork = 100'000;

// Below the first, every thread gets scratch, in case other jobs share the launch. The second
// limits the threads of a score with very long candidates.
constexpr int64_t kLittleScratchBytes = 1 << 20;
constexpr int64_t kMostScratchBytes = 256 << 20;

// Larger results are mostly unused room, which should not push the cells out of the cache.
constexpr int64_t kCachedBytes = 4 << 20;

struct GridSchedule : Schedule {
  grid::Job outline;
  int64_t work = 0;
  int64_t tasks_in_run = 1;
  int64_t runs = 0;
  int64_t thread_bytes = 0;
};

const GridSchedule& GridScheduleOf(const LaunchArgs& args) {
  return static_cast<const GridSchedule&>(args.schedule);
}

// Only the room is known here, so it stands for the size.
int64_t WorkOf(const grid::Job& job, int64_t output_words) {
  const int64_t tasks = job.tasks;
  const int64_t room = job.sources[0].words > 0 ? grid::RoomOfRow(job.sources[0].words) : 0;
  if (job.Scores()) {
    const int64_t pairs = job.op == grid::Op::kScore ? job.sources[1].rows : 1;
    return tasks * pairs * (20 + room / 16);
  }
  const int64_t bytes = 4 * std::max<int64_t>({output_words / tasks, job.sources[0].words});
  const bool is_slow = job.op == grid::Op::kObjects || job.op == grid::Op::kOccurrences ||
                       grid::KindOfRow(job.sources[0].words) == grid::kObjs;
  return tasks * (20 + bytes / 32 + (is_slow ? room / 2 : 0));
}

grid::Job JobOf(const LaunchArgs& args) {
  grid::Job job = GridScheduleOf(args).outline;
  job.output = Elements<int>(args.output);
  for (size_t i = 0; i < args.operands.size(); ++i) {
    const Argument& operand = args.operands[i];
    job.sources[i].word = operand.memory == nullptr
                              ? std::bit_cast<grid::Wide>(operand.scalar)
                              : std::bit_cast<grid::Wide>(Elements<int>(operand));
  }
  return job;
}

// Each row starts a new run of addresses, which the processor does not foresee.
void PrefetchItem(const grid::Job& job, int task) {
  if (job.op >= grid::Op::kLargestMember) return;
  const grid::Source& first = job.sources[0];
  if (first.words > 0 && first.rows > 1) Prefetch(first.RowAt(task), 4 * kCacheLine);
  const int* const row = job.output + int64_t{task} * job.words;
  Prefetch(row, 2 * kCacheLine);
  Prefetch(row + job.words - 1, 1);
}

[[gnu::flatten]] void RunTasks(LoneTeam& team, const grid::Job& job, Range tasks) {
  int* const registers = reinterpret_cast<int*>(team.Scratch(0)) + ScratchWords(job);
  for (auto task = static_cast<int>(tasks.first); task < tasks.end(); ++task) {
    if (task + 1 < tasks.end()) PrefetchItem(job, task + 1);
    grid::RunTask(team, job, task, registers);
  }
}

class GridProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override { RunTogether({&args, 1}, crew); }

  void RunTogether(std::span<const LaunchArgs> launches, Crew& crew) const override {
    // The runs up to and with each launch's.
    absl::InlinedVector<int64_t, ir::kMostTogether> ends;
    int64_t work = 0;
    int64_t output_bytes = 0;
    int64_t thread_bytes = 0;
    int64_t scratch_bytes = 0;
    for (const LaunchArgs& args : launches) {
      const GridSchedule& schedule = GridScheduleOf(args);
      ends.push_back((ends.empty() ? 0 : ends.back()) + schedule.runs);
      work += schedule.work;
      output_bytes += args.shape[0] * args.shape[1] * int64_t{sizeof(int)};
      thread_bytes = std::max(thread_bytes, schedule.thread_bytes);
      scratch_bytes = std::max(scratch_bytes, schedule.scratch_bytes);
    }
    const int64_t threads = std::min({CeilDiv(work, kThreadWork), ends.back(),
                                      scratch_bytes / thread_bytes, int64_t{crew.size()}});
    const bool streams = output_bytes > kCachedBytes;
    alignas(kCacheLine) std::atomic<int64_t> next = 0;
    const auto should_go_on = [&] { return crew.ShouldGoOn(); };
    crew.ForEach(threads, [&](int64_t thread) {
      std::byte* const scratch = Data(*launches[0].scratch) + thread * thread_bytes;
      LoneTeam team(reinterpret_cast<unsigned*>(scratch), streams, should_go_on);
      for (int64_t run = next++; run < ends.back() && crew.ShouldGoOn(); run = next++) {
        const auto* end = std::ranges::upper_bound(ends, run);
        const LaunchArgs& args = launches[end - ends.begin()];
        const GridSchedule& schedule = GridScheduleOf(args);
        RunTasks(team, JobOf(args),
                 Part(run - (*end - schedule.runs), schedule.tasks_in_run, schedule.outline.tasks));
      }
      if (streams) FinishStreaming();
    });
  }
};

}  // namespace

std::shared_ptr<const Schedule> FitGrid(const Geometry& geometry, int threads) {
  auto schedule = std::make_shared<GridSchedule>();
  grid::Job& job = schedule->outline = grid::OutlineOf(geometry.parameters);
  schedule->work = WorkOf(job, geometry.shape[0] * geometry.shape[1]);
  const int64_t task_work = schedule->work / job.tasks;
  if (job.Scores()) {
    job.tasks = static_cast<int>(CeilDiv(job.tasks, CeilDiv(kScoreRunWork, task_work)));
  } else {
    schedule->tasks_in_run = CeilDiv(kRunWork, task_work);
  }
  schedule->runs = CeilDiv(job.tasks, schedule->tasks_in_run);
  const int64_t each = schedule->thread_bytes =
      RoundUp((ScratchWords(job) + RegisterWords(job)) * int64_t{sizeof(int)}, kCacheLine);
  const int64_t useful = std::min(schedule->runs, kMostScratchBytes / each);
  schedule->scratch_bytes =
      each * std::clamp<int64_t>(std::max(useful, kLittleScratchBytes / each), 1, threads);
  schedule->bytes = sizeof(GridSchedule);
  return schedule;
}

std::unique_ptr<CpuProgram> CompileGrid() { return std::make_unique<GridProgram>(); }

}  // namespace tensord::kernels::cpu
