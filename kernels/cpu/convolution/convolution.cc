// Skeleton::kConvolution: shares its tasks among the threads.
#include <algorithm>
#include <atomic>

#include "kernels/cpu/convolution/correlator.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

// Each worker has a block of the scratch memory, and takes tasks until none is left.
void ShareTasks(const Blocking& plan, Crew& crew, int64_t tasks,
                absl::FunctionRef<void(int64_t worker, int64_t task)> body) {
  std::atomic<int64_t> next = 0;
  crew.ForEach(plan.workers, [&](int64_t worker) {
    for (int64_t task = next++; task < tasks && crew.ShouldGoOn(); task = next++)
      body(worker, task);
  });
}

template <typename T>
class ConvolutionProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const auto& plan = static_cast<const Blocking&>(args.schedule);
    plan.whole.finds_filters ? FindFilters(args, plan, crew) : FindTarget(args, plan, crew);
  }

 private:
  static void FindTarget(const LaunchArgs& args, const Blocking& plan, Crew& crew) {
    if (plan.whole.has_gaps()) {
      crew.ForEachPart(ir::ElementCount(args.shape), kTaskWork / 4, [&](Range part) {
        std::fill_n(Elements<T>(args.output) + part.first, part.count, 0);
      });
    }
    const int64_t phases = plan.whole.phases();
    const int64_t panels = plan.bundles * plan.panels;
    const int64_t share = CeilDiv(kTaskWork / 16, plan.filters_pitch / panels);
    crew.ForEachPart(panels * phases, share, [&](Range part) {
      for (int64_t i = part.first; i < part.end(); ++i) {
        Correlator<T>(args, crew, 0, i % phases).PackFilters(i / phases);
      }
    });
    // Neighbouring tasks share their panels, and a tile's phases share lines of the cache.
    const int64_t tiles = plan.tiles();
    ShareTasks(plan, crew, tiles * plan.panel_sets(), [&](int64_t worker, int64_t task) {
      const Tile tile = plan.TileAt(task % tiles);
      for (int64_t phase = 0; phase < phases; ++phase) {
        Correlator<T>(args, crew, worker, phase).FindTile(tile, plan.PanelSetAt(task / tiles));
      }
    });
  }

  static void FindFilters(const LaunchArgs& args, const Blocking& plan, Crew& crew) {
    const int64_t blocks = plan.channel_blocks();
    const int64_t per_piece = blocks * plan.panel_sets();
    ShareTasks(plan, crew, plan.pieces * per_piece, [&](int64_t worker, int64_t task) {
      const Range channels = Part(task % blocks, plan.channels_at_once, plan.whole.inputs);
      Correlator<T>(args, crew, worker, 0)
          .FindFilters(task / per_piece, channels, plan.PanelSetAt(task % per_piece / blocks));
    });
    if (plan.pieces > 1) MergePieces(args, plan, crew);
  }

  static void MergePieces(const LaunchArgs& args, const Blocking& plan, Crew& crew) {
    constexpr int64_t kRun = 512;
    const T* pieces = reinterpret_cast<T*>(Data(*args.scratch));
    const int64_t share = RoundUp(kTaskWork / 8 / plan.pieces, kRun);
    crew.ForEachPart(plan.filters_pitch, share, [&](Range part) {
      for (int64_t first = part.first; first < part.end(); first += kRun) {
        const int64_t count = std::min(kRun, part.end() - first);
        double totals[kRun] = {};
        for (int64_t piece = 0; piece < plan.pieces; ++piece) {
          const T* sums = pieces + piece * plan.filters_pitch + first;
          for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
        }
        std::copy_n(totals, count, Elements<T>(args.output) + first);
      }
    });
  }
};

}  // namespace

std::shared_ptr<const Schedule> FitConvolution(const ir::Kernel& kernel, const Geometry& geometry,
                                               int threads) {
  return std::make_shared<Blocking>(kernel, geometry, threads);
}

std::unique_ptr<CpuProgram> CompileConvolution(ir::DType dtype) {
  if (dtype == ir::DType::kFloat32) return std::make_unique<ConvolutionProgram<float>>();
  return std::make_unique<ConvolutionProgram<double>>();
}

}  // namespace tensord::kernels::cpu
