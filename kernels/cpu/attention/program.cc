#include "kernels/cpu/attention/program.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/attention/task.h"
#include "kernels/cpu/loops/attention.h"
#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {
namespace {

// A tile, and a head's worth of own lines and of sums, stay in the first-level cache.
constexpr int64_t kTileBytes = 16 << 10;
constexpr int64_t kWidestLineBytes = 4 * kLaneBytes;
constexpr int64_t kMostTileLines = 256;

// So few queries would leave most of a vector empty. Each is a task then, with vectors along the
// keys' and values' own lines.
bool TakesQueriesSingly(const AttentionSchedule& schedule, const Geometry& geometry,
                        int64_t vector) {
  constexpr int64_t kFew = 3;
  const auto is_dense = [&](int operand) {
    return geometry.operands[operand].strides->back() == 1;
  };
  return schedule.form == ir::AttentionForm::kResult && schedule.attention.queries <= kFew &&
         schedule.attention.width % vector == 0 && is_dense(ir::Attention::kKey) &&
         is_dense(ir::Attention::kCarried);
}

template <typename T>
class AttentionProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const auto& schedule = static_cast<const AttentionSchedule&>(args.schedule);
    const int64_t tasks = schedule.tasks();
    std::atomic<int64_t> next = 0;
    crew.ForEach(schedule.workers, [&](int64_t worker) {
      T* workspace =
          reinterpret_cast<T*>(Data(*args.scratch)) + worker * schedule.workspace_elements();
      while (crew.ShouldGoOn()) {
        const Range share = Part(next++, schedule.share, tasks);
        if (share.count <= 0) return;
        RunAttentionTasks(args, share, workspace, crew);
      }
    });
  }
};

}  // namespace

std::shared_ptr<const Schedule> FitAttention(const ir::Kernel& kernel, const Geometry& geometry,
                                             int threads) {
  auto fitted = std::make_shared<AttentionSchedule>();
  AttentionSchedule& schedule = *fitted;
  const ir::Attention& attention = schedule.attention = ir::Attention::From(geometry.parameters);
  schedule.form = ir::Attention::FormOf(kernel);
  schedule.masked = ir::Attention::HasMask(kernel);
  schedule.mask_is_bool = kernel.operands.back().dtype == ir::DType::kBool;
  schedule.owns_keys = schedule.form >= ir::AttentionForm::kKeyGradient;
  schedule.output_strides = attention.InOrder(*geometry.output.strides);
  const ir::Shape sides = attention.InOrder(geometry.shape);
  for (size_t axis = 0; axis < attention.batch.size(); ++axis) {
    schedule.kept.push_back(sides[axis]);
    schedule.added.push_back(attention.batch[axis] / sides[axis]);
    if (sides[axis] == 1) schedule.output_strides[axis] = 0;
  }

  const int64_t size = SizeOf(kernel.operands[0].dtype);
  const int64_t vector = kLaneBytes / size;
  const int64_t lanes = std::min(RoundUp(schedule.own_lines(), vector), kWidestLineBytes / size);
  schedule.lanes = TakesQueriesSingly(schedule, geometry, vector) ? 1 : lanes;
  schedule.tile_lines =
      std::min({kTileBytes / size / lanes, kMostTileLines, schedule.other_lines()});
  const int64_t length = std::min(attention.depth + attention.width, kTaskWork);
  schedule.share =
      CeilDiv(kTaskWork, lanes * length * std::min(schedule.other_lines(), kTaskWork) + 1024);
  schedule.workers = std::min<int64_t>(CeilDiv(schedule.tasks(), schedule.share), threads);
  schedule.scratch_bytes = schedule.workers * schedule.workspace_elements() * size;
  schedule.bytes = sizeof(AttentionSchedule);
  return fitted;
}

std::unique_ptr<CpuProgram> CompileAttention(ir::DType dtype) {
  if (dtype == ir::DType::kFloat32) return std::make_unique<AttentionProgram<float>>();
  return std::make_unique<AttentionProgram<double>>();
}

}  // namespace tensord::kernels::cpu
