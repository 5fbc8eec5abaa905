#include "server/runtime/excerpt.h"

#include <algorithm>
#include <limits>

#include "kernels/arithmetic.h"

namespace tensord::runtime {
namespace {

// The excerpt is aligned as the buffer is, so a kernel takes the same paths and gives the same
// bits.
constexpr int64_t kAlignment = 256;

}  // namespace

void Narrow(Need& need, const plan::Step& step, plan::BufferId buffer, int64_t start,
            std::span<const int64_t> offsets, int64_t element_bytes) {
  if (step.base && step.base->view.slot == buffer) return;
  int64_t lowest = std::numeric_limits<int64_t>::max();
  int64_t highest = 0;
  for (const plan::Launch& launch : step.launches) {
    for (size_t i = 0; i < launch.operands.size(); ++i) {
      const plan::View& view = launch.operands[i];
      if (view.source != ir::Source::kBuffer || view.slot != buffer) continue;
      if (view.index_stride != 0 || launch.kernel.skeleton == ir::Skeleton::kBytes) return;
      const ir::Shape& shape =
          launch.operand_shapes.empty() ? launch.shape : launch.operand_shapes[i];
      int64_t low = start + offsets[view.offset];
      int64_t high = low;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t reach = std::max<int64_t>(shape[axis] - 1, 0) * view.strides[axis];
        (reach < 0 ? low : high) += reach;
      }
      lowest = std::min(lowest, low);
      highest = std::max(highest, high);
    }
  }
  const int64_t end =
      std::min(kernels::RoundUp((highest + 1) * element_bytes, kAlignment), need.bytes);
  const int64_t first = std::min(std::clamp<int64_t>(lowest, 0, highest) * element_bytes, end) /
                        kAlignment * kAlignment;
  if (2 * (end - first) > need.bytes) return;
  need.first_byte = first;
  need.bytes = end - first;
}

}  // namespace tensord::runtime
