#include "kernels/cpu/routines/routine.h"

#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/openblas.h"
#include "kernels/ir/key.h"
#include "kernels/lru_cache.h"

namespace tensord::kernels::cpu {
namespace {

using ir::Routine;

bool IsFft(Routine routine) { return routine >= Routine::kFft; }
int ProblemRank(Routine routine) { return IsFft(routine) ? 1 : 2; }

std::unique_ptr<Solver> MakeSolver(const ir::Kernel& kernel, const Geometry& geometry) {
  const ir::DType dtype = kernel.operands[0].dtype;
  const ir::Shape& shape = geometry.shape;
  if (IsFft(kernel.routine)) return MakeFftSolver(kernel.routine, dtype, shape.back(), geometry.k);

  PrepareOpenBlas();
  const MatrixTask task = {kernel.routine, dtype, static_cast<int>(shape[shape.size() - 2]),
                           static_cast<int>(shape.back()), geometry.k};
  switch (task.routine) {
    case Routine::kCholesky:
      return MakeCholeskySolver(task);
    case Routine::kInverse:
    case Routine::kSolve:
    case Routine::kDet:
    case Routine::kSlogdet:
      return MakeLuSolver(task);
    case Routine::kQr:
      return MakeQrSolver(task);
    case Routine::kSvd:
    case Routine::kSvdValues:
      return MakeSvdSolver(task);
    default:
      return MakeEigenSolver(task);
  }
}

// Schedules do not keep their solvers: a batch of many transforms would hold the tables of all.
std::shared_ptr<const Solver> FindSolver(const ir::Kernel& kernel, const Geometry& geometry) {
  constexpr int64_t kCacheBytes = 32 << 20;
  static LruCache<const Solver> cache(kCacheBytes);
  ir::KeyWriter writer;
  writer.Add(kernel.routine, kernel.operands[0].dtype, geometry.k);
  writer.AddList(std::span(geometry.shape).last(ProblemRank(kernel.routine)));
  std::string key = std::move(writer).Finish();
  if (auto solver = cache.Find(key)) return solver;
  std::shared_ptr<const Solver> solver = MakeSolver(kernel, geometry);
  cache.Insert(std::move(key), solver, solver->bytes);
  return solver;
}

struct RoutineSchedule : Schedule {
  // The axes that count the problems.
  ir::Shape stack;
  // How many problems a worker takes at a time.
  int64_t share = 1;
  int64_t workers = 1;
};

// Keeps the failure of the earliest problem, whichever thread meets one first.
class FirstFailure {
 public:
  explicit FirstFailure(int64_t count) : index_(count) {}

  // No later problem needs solving.
  int64_t index() const { return index_; }

  void Note(int64_t index, const absl::Status& status) {
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    if (index > index_) return;
    index_ = index;
    status_ = status;
  }

  absl::Status Describe(const ir::Shape& stack) const {
    if (status_.ok()) return status_;
    ir::Dims position = stack;
    int64_t rest = index_;
    for (auto side = position.rbegin(); side != position.rend(); ++side) {
      rest /= std::exchange(*side, rest % *side);
    }
    const std::string subject = stack.empty()
                                    ? "the matrix"
                                    : fmt::format("matrix {} of the stack", ir::ToString(position));
    return {status_.code(), fmt::format("{} {}", subject, std::string(status_.message()))};
  }

 private:
  std::mutex mutex_;
  std::atomic<int64_t> index_;
  absl::Status status_;
};

class RoutineProgram final : public CpuProgram {
 public:
  explicit RoutineProgram(ir::Kernel kernel) : kernel_(std::move(kernel)) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const auto& schedule = static_cast<const RoutineSchedule&>(args.schedule);
    const std::shared_ptr<const Solver> held = FindSolver(kernel_, args);
    const Solver& solver = *held;
    const int64_t count = ir::ElementCount(schedule.stack);
    std::byte* shared = Data(*args.scratch);
    std::byte* blocks = shared + solver.shared.bytes();
    solver.Prepare(shared, blocks, crew);

    FirstFailure failure(count);
    std::atomic<int64_t> next = 0;
    crew.ForEach(schedule.workers, [&](int64_t worker) {
      std::byte* own = blocks + worker * solver.own.bytes();
      while (crew.ShouldGoOn()) {
        const PackingBufferLease lease;
        const int64_t first = next.fetch_add(schedule.share);
        if (first >= failure.index()) return;
        for (int64_t i = first; i < std::min(first + schedule.share, failure.index()); ++i) {
          failure.Note(i, solver.Solve({args, crew, i, count, own, shared}));
        }
      }
    });
    crew.Report(failure.Describe(schedule.stack));
  }

 private:
  ir::Kernel kernel_;
};

}  // namespace

std::shared_ptr<const Schedule> FitRoutine(const ir::Kernel& kernel, const Geometry& geometry,
                                           int threads) {
  // Either kind of routine costs at least this much for each byte of its workspace.
  constexpr int64_t kWorkPerByte = 8;
  auto schedule = std::make_shared<RoutineSchedule>();
  const std::shared_ptr<const Solver> solver = FindSolver(kernel, geometry);
  schedule->stack = {geometry.shape.begin(), geometry.shape.end() - ProblemRank(kernel.routine)};
  schedule->share = CeilDiv(kTaskWork, kWorkPerByte * solver->own.bytes());
  schedule->workers =
      std::min<int64_t>(CeilDiv(ir::ElementCount(schedule->stack), schedule->share), threads);
  schedule->scratch_bytes = solver->shared.bytes() + schedule->workers * solver->own.bytes();
  schedule->bytes = sizeof(RoutineSchedule);
  return schedule;
}

std::unique_ptr<CpuProgram> CompileRoutine(const ir::Kernel& kernel) {
  return std::make_unique<RoutineProgram>(kernel);
}

}  // namespace tensord::kernels::cpu
