// Divides the cells among threads. The scratch memory holds each thread's workspace; and for the
// gradients, then each task's sums for the coefficients, and the planes for the windows.
#include "kernels/cpu/gates/program.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "kernels/cpu/gates/tile.h"
#include "kernels/cpu/gates/windows.h"
#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {
namespace {

using ir::GatesOperand;

int64_t Tasks(const GateSchedule& schedule) {
  return CeilDiv(schedule.network.cells.count(), schedule.share);
}

int64_t WorkspaceElements(const GateSchedule& schedule) {
  return schedule.workspace.lines * schedule.lanes;
}

// By shape alone, since a gradient's bits depend on it. There, each task has sums of its own, which
// must be few enough to keep and to add up.
int64_t TilesInTask(const GateSchedule& schedule, bool backward) {
  constexpr int64_t kLeastEvaluations = kTaskWork / 4;
  constexpr int64_t kMostSummedGates = 1 << 22;
  const ir::GateNetwork& network = schedule.network;
  const int64_t least = CeilDiv(kLeastEvaluations, schedule.lanes * network.evaluations());
  if (!backward) return CeilDiv(least, 2);
  const int64_t most_tasks = std::clamp<int64_t>(kMostSummedGates / network.gates(), 8, 256);
  return std::max(least, CeilDiv(network.cells.count(), schedule.lanes * most_tasks));
}

// An ir::StrayWire, or 0.
int64_t FindStrayWire(const GateSchedule& schedule, const int32_t* all) {
  for (int64_t position = 0; position < std::ssize(schedule.layers); ++position) {
    const ir::GateLayer& layer = schedule.layers[position];
    const std::span wires(all + 2 * layer.first_wire, 2 * layer.gates);
    const auto strays = [&](uint32_t wire) { return wire >= static_cast<uint32_t>(layer.inputs); };
    // Unlike a search, a count becomes a vector loop.
    uint32_t count = 0;
    for (const int32_t wire : wires) count += strays(wire) ? 1 : 0;
    if (count > 0) return ir::StrayWire(position, *std::ranges::find_if(wires, strays));
  }
  return 0;
}

template <typename T>
class GateProgram final : public CpuProgram {
 public:
  explicit GateProgram(ir::GatesForm form) : form_(form) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const int64_t stray =
        FindStrayWire(ScheduleOf(args), Elements<int32_t>(args.operands[GatesOperand::kWires]));
    if (stray != 0) {
      *Elements<int64_t>(args.operands.back()) = stray;
      std::fill_n(Elements<T>(args.output), ir::ElementCount(args.shape), T{});
    } else if (form_ == ir::GatesForm::kGradients) {
      RunGradients(args, crew);
    } else {
      ForEachTile(args, crew, [](GateTile<T>& tile, Range cells) { tile.Forward(cells); });
    }
  }

 private:
  static const GateSchedule& ScheduleOf(const LaunchArgs& args) {
    return static_cast<const GateSchedule&>(args.schedule);
  }
  static T* Scratch(const LaunchArgs& args) { return reinterpret_cast<T*>(Data(*args.scratch)); }

  // One thread takes all the tiles of a task, in order.
  static void ForEachTile(const LaunchArgs& args, Crew& crew,
                          absl::FunctionRef<void(GateTile<T>&, Range)> run) {
    const GateSchedule& schedule = ScheduleOf(args);
    std::atomic<int64_t> next = 0;
    crew.ForEach(schedule.workers, [&](int64_t worker) {
      GateTile<T> tile(args, Scratch(args) + worker * WorkspaceElements(schedule));
      for (int64_t task = next++; task < Tasks(schedule); task = next++) {
        const Range share = Part(task, schedule.share, schedule.network.cells.count());
        for (int64_t cell = share.first; cell < share.end(); cell += schedule.lanes) {
          if (!crew.ShouldGoOn()) return;
          run(tile, {cell, std::min(schedule.lanes, share.end() - cell)});
        }
      }
    });
  }

  static void RunGradients(const LaunchArgs& args, Crew& crew) {
    const GateSchedule& schedule = ScheduleOf(args);
    const ir::Cells& cells = schedule.network.cells;
    const int64_t coefficients = schedule.network.gates() * ir::kGateCoefficients;
    T* sums = Scratch(args) + schedule.workers * WorkspaceElements(schedule);
    T* planes = sums + Tasks(schedule) * coefficients;
    ForEachTile(args, crew, [&](GateTile<T>& tile, Range range) {
      T* own = sums + range.first / schedule.share * coefficients;
      if (range.first % schedule.share == 0) std::fill_n(own, coefficients, T{});
      tile.Backward(range, planes, own);
    });

    constexpr int64_t kPiece = 1024;
    T* output = Elements<T>(args.output);
    crew.ForEachPart(coefficients, kPiece, [&](Range piece) {
      std::array<double, kPiece> totals = {};
      for (int64_t task = 0; task < Tasks(schedule); ++task) {
        const T* part = sums + task * coefficients + piece.first;
        for (int64_t i = 0; i < piece.count; ++i) totals[i] += part[i];
      }
      std::copy_n(totals.begin(), piece.count,
                  output + cells.count() * cells.channels + piece.first);
    });
    if (schedule.network.perception.empty()) return;
    crew.ForEachPart(cells.batch * cells.height, CeilDiv(2 * kPiece, cells.width * cells.channels),
                     [&](Range rows) { AddUpWindows(cells, planes, rows, output); });
  }

  const ir::GatesForm form_;
};

}  // namespace

std::shared_ptr<const Schedule> FitGates(const ir::Kernel& kernel, const Geometry& geometry,
                                         int threads) {
  const ir::GatesForm form{kernel.form};
  auto fitted = std::make_shared<GateSchedule>(ir::GateNetwork::From(geometry.parameters), form);
  GateSchedule& schedule = *fitted;
  const ir::GateNetwork& network = schedule.network;
  const int64_t cells = network.cells.count();
  const int64_t size = SizeOf(kernel.operands[0].dtype);
  const bool backward = form == ir::GatesForm::kGradients;

  schedule.lanes = kGateLineBytes / size;
  schedule.share = schedule.lanes * TilesInTask(schedule, backward);
  schedule.workers = std::min<int64_t>(CeilDiv(Tasks(schedule), backward ? 1 : 2), threads);

  int64_t elements = schedule.workers * WorkspaceElements(schedule);
  if (backward) elements += Tasks(schedule) * network.gates() * ir::kGateCoefficients;
  if (backward && !network.perception.empty()) {
    elements += ir::kWindowCells * network.cells.channels * cells;
  }
  schedule.scratch_bytes = elements * size;
  schedule.bytes = sizeof(GateSchedule) + 2 * sizeof(ir::GateLayer) * schedule.layers.size();
  return fitted;
}

std::unique_ptr<CpuProgram> CompileGates(const ir::Kernel& kernel) {
  const ir::GatesForm form{kernel.form};
  if (kernel.operands[0].dtype == ir::DType::kFloat32) {
    return std::make_unique<GateProgram<float>>(form);
  }
  return std::make_unique<GateProgram<double>>(form);
}

}  // namespace tensord::kernels::cpu
