#include "server/runtime/excerpt.h"

#include <algorithm>
#include <limits>

#include "kernels/arithmetic.h"

namespace tensord::runtime {
namespace {

// The excerpt is aligned as the buffer is, so a kernel takes the same paths and gives the same
// bits.
constexpr int64_t kAlignment = 256;
// Room for this part of an accelerator's memory is as good as free.
constexpr int64_t kTriflingDivisor = 32;

// The elements from the lowest to the highest that some views reach.
struct Reach {
  void Add(int64_t offset, const ir::Shape& shape, const ir::Strides& strides) {
    int64_t low = offset;
    int64_t high = offset;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t span = std::max<int64_t>(shape[axis] - 1, 0) * strides[axis];
      (span < 0 ? low : high) += span;
    }
    lowest = std::min(lowest, low);
    highest = std::max(highest, high);
  }

  int64_t lowest = std::numeric_limits<int64_t>::max();
  int64_t highest = 0;
};

bool WritesWhereItsStridesSay(const plan::Launch& launch) {
  const ir::Skeleton skeleton = launch.kernel.skeleton;
  return skeleton == ir::Skeleton::kMap || skeleton == ir::Skeleton::kReduce ||
         skeleton == ir::Skeleton::kRow;
}

}  // namespace

Extent ExtentOf(const plan::Plan& plan, const plan::Step& step, plan::BufferId buffer,
                const Bindings& bindings, bool overwrites) {
  const Extent whole = {0, bindings.storage[buffer].buffer->bytes()};
  // An update that does not overwrite its base copies it, and any other step writes all of its
  // output.
  if (overwrites != (step.base && step.base->view.slot == buffer)) return whole;
  Reach reach;
  for (const plan::Launch& launch : step.launches) {
    if (overwrites) {
      if (!WritesWhereItsStridesSay(launch)) return whole;
      reach.Add(bindings.offsets[launch.output.offset], launch.shape, launch.output.strides);
    }
    for (size_t i = 0; i < launch.operands.size(); ++i) {
      const plan::View& view = launch.operands[i];
      if (view.source != ir::Source::kBuffer || view.slot != buffer) continue;
      if (view.index_stride != 0 || launch.kernel.skeleton == ir::Skeleton::kBytes) return whole;
      reach.Add(bindings.OffsetOf(view),
                launch.operand_shapes.empty() ? launch.shape : launch.operand_shapes[i],
                view.strides);
    }
  }
  const int64_t size = plan.buffers[buffer].element_bytes;
  const int64_t end =
      std::min(kernels::RoundUp((reach.highest + 1) * size, kAlignment), whole.bytes);
  const int64_t start = std::min(std::clamp<int64_t>(reach.lowest, 0, reach.highest) * size, end);
  const int64_t first_byte = start / kAlignment * kAlignment;
  return {first_byte, end - first_byte};
}

bool IsSmallPart(int64_t bytes, const Buffer& buffer, const BufferPool& pool) {
  const bool is_large = buffer.bytes() > pool.limit_bytes() / plan::kLargeBufferDivisor;
  return bytes * (is_large ? 2 : 4) <= buffer.bytes();
}

// A whole that leaves again was loaded in vain, so excerpts must add up to as much before the next
// try, and to three times that if it takes the room of others.
bool ChooseExcerpt(int64_t bytes, Buffer& buffer, const BufferPool& pool) {
  if (!IsSmallPart(bytes, buffer, pool)) return false;
  const int64_t whole = buffer.bytes();
  const int64_t credit = buffer.excerpt_credit.fetch_add(bytes, std::memory_order_relaxed);
  const bool has_room = whole <= std::max(pool.free_bytes(), pool.limit_bytes() / kTriflingDivisor);
  if (has_room ? credit < 0 : credit < 2 * whole || 2 * whole > pool.limit_bytes()) return true;
  buffer.excerpt_credit.store(-whole, std::memory_order_relaxed);
  return false;
}

}  // namespace tensord::runtime
