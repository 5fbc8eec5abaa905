// Threads take runs of items from all the jobs of a launch.
#include "kernels/cpu/grid/program.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "absl/container/inlined_vector.h"
#include "kernels/cpu/grid/team.h"
#include "kernels/cpu/memory.h"
#include "kernels/grid/launch.h"
#include "kernels/grid/task.h"

namespace tensord::kernels::cpu {
namespace {

// A few microseconds each, on small grids.
constexpr int kItemsInRun = 32;
constexpr int kCandidatesInTask = 256;

struct GridSchedule : Schedule {
  grid::Job outline;
  int64_t runs = 0;
  // For each thread.
  int64_t words = 0;
};

const GridSchedule& GridScheduleOf(const LaunchArgs& args) {
  return static_cast<const GridSchedule&>(args.schedule);
}

int TasksInRun(const grid::Job& job) { return job.Scores() ? 1 : kItemsInRun; }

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

class GridProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override { RunTogether({&args, 1}, crew); }

  void RunTogether(std::span<const LaunchArgs> launches, Crew& crew) const override {
    // The runs up to and with each launch's.
    absl::InlinedVector<int64_t, ir::kMostTogether> ends;
    int64_t words = 0;
    int64_t tasks = 0;
    for (const LaunchArgs& args : launches) {
      const GridSchedule& schedule = GridScheduleOf(args);
      ends.push_back((ends.empty() ? 0 : ends.back()) + schedule.runs);
      words = std::max(words, schedule.words);
      tasks += schedule.outline.Scores() ? schedule.runs * 8 * kItemsInRun : schedule.outline.tasks;
    }
    std::atomic<int64_t> next = 0;
    const int64_t workers = std::min<int64_t>(CeilDiv(tasks, 8 * kItemsInRun), crew.size());
    crew.ForEach(workers, [&](int64_t worker) {
      int* const own = reinterpret_cast<int*>(Data(*launches[0].scratch)) + worker * words;
      for (int64_t run = next++; run < ends.back() && crew.ShouldGoOn(); run = next++) {
        const auto* end = std::ranges::upper_bound(ends, run);
        const LaunchArgs& args = launches[end - ends.begin()];
        const grid::Job job = JobOf(args);
        const Range part =
            Part(run - (*end - GridScheduleOf(args).runs), TasksInRun(job), job.tasks);
        LoneTeam team(reinterpret_cast<unsigned*>(own));
        for (auto task = static_cast<int>(part.first); task < part.end(); ++task) {
          grid::RunTask(team, job, task, own + ScratchWords(job));
        }
      }
    });
  }
};

}  // namespace

std::shared_ptr<const Schedule> FitGrid(const Geometry& geometry, int threads) {
  auto schedule = std::make_shared<GridSchedule>();
  grid::Job& job = schedule->outline = grid::OutlineOf(geometry.parameters);
  if (job.Scores()) job.tasks = static_cast<int>(CeilDiv(job.tasks, kCandidatesInTask));
  schedule->runs = CeilDiv(job.tasks, TasksInRun(job));
  schedule->words = RoundUp(ScratchWords(job) + RegisterWords(job), 16);
  schedule->scratch_bytes = threads * schedule->words * int64_t{sizeof(int)};
  schedule->bytes = sizeof(GridSchedule);
  return schedule;
}

std::unique_ptr<CpuProgram> CompileGrid() { return std::make_unique<GridProgram>(); }

}  // namespace tensord::kernels::cpu
