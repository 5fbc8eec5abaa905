#include "server/runtime/lookahead.h"

#include <algorithm>
#include <utility>

#include "server/runtime/excerpt.h"

namespace tensord::runtime {
namespace {

constexpr size_t kStepsAhead = 32;
// It gets ready for at most this part of the accelerator's memory.
constexpr int64_t kWindowDivisor = 8;
// Room that is taken early, from a buffer that will be read again, costs as many bytes of loads.
// Those stay under this part of what the plan must load in any case.
constexpr int64_t kWasteDivisor = 16;
constexpr size_t kBuffersForEachRest = 32;

}  // namespace

bool Lookahead::SharesDevice(size_t position, size_t later) const {
  if (later >= plan_.steps.size()) return false;
  const plan::Step& step = plan_.steps[later];
  return !step.call && !step.on_host && step.device == plan_.steps[position].device;
}

bool Lookahead::TouchesLittle(const plan::Step& step, plan::BufferId id,
                              const BufferPool& pool) const {
  const bool overwrites = std::ranges::count(step.donors, id) > 0;
  return IsSmallPart(ExtentOf(plan_, step, id, bindings_, overwrites).bytes,
                     *bindings_.storage[id].buffer, pool);
}

void Lookahead::GatherSmall(size_t position, Queue& queue) const {
  Residency& residency = *queue.lane().engine.residency();
  int64_t room = residency.pool().limit_bytes() / kWindowDivisor;
  for (size_t later = position; SharesDevice(position, later); ++later) {
    if (plan_.steps[later].origin) continue;
    for (const plan::BufferId id : plan_.steps[later].reads) {
      Buffer* buffer = bindings_.storage[id].buffer.get();
      if (buffer == nullptr || !buffer->is_away() || buffer->is_spilled() ||
          buffer->bytes() > kSmallCopyBytes) {
        continue;
      }
      room -= buffer->bytes();
      if (room < 0 || residency.contested()) return;
      BlockPtr block = queue.TakeSpare(buffer->bytes());
      if (block == nullptr) block = residency.pool().Reserve(buffer->bytes());
      if (block == nullptr || !block->Fill().ok()) return;
      Need need = {buffer};
      residency.Load(need, std::move(block), queue);
    }
  }
}

void Lookahead::Prefetch(size_t position, Queue& queue) {
  if (resting_ > 0) {
    --resting_;
    return;
  }
  Residency& residency = *queue.lane().engine.residency();
  const int64_t limit = residency.pool().limit_bytes();
  const int64_t affordable = (plan_.peak_bytes - limit) / kWasteDivisor;
  // Of the steps so far: what is loaded for them, and how far their temporaries grow.
  int64_t loads = 0;
  int64_t growth = 0;
  int64_t headroom = 0;
  const auto prepare = [&](Buffer* buffer, size_t later) {
    if (loads + headroom > limit / (later == position + 1 ? kLargeBufferDivisor : kWindowDivisor)) {
      return false;
    }
    const int64_t horizon = loads + headroom <= affordable ? later : outlook_.horizon();
    const Residency::Room room = residency.Prefetch(buffer, headroom, outlook_, horizon);
    // A victim is copied out only once the leg that wrote it has run.
    if (room == Residency::Room::kSoon) queue.EndLeg(1);
    if (room == Residency::Room::kNever) resting_ = residency.buffer_count() / kBuffersForEachRest;
    return room == Residency::Room::kNow;
  };

  for (size_t later = position + 1;
       later <= position + kStepsAhead && SharesDevice(position, later); ++later) {
    const plan::Step& step = plan_.steps[later];
    if (step.origin) return;
    for (const plan::BufferId id : step.reads) {
      Buffer* buffer = bindings_.storage[id].buffer.get();
      if (buffer == nullptr || !(buffer->is_spilled() || buffer->is_prefetched()) ||
          buffer->bytes() > limit / kLargeBufferDivisor ||
          std::cmp_not_equal(outlook_.Rank(buffer->appointment()), later) ||
          TouchesLittle(step, id, residency.pool())) {
        continue;
      }
      loads += buffer->bytes();
      if (buffer->is_spilled() && !prepare(buffer, later)) return;
    }
    growth += plan_.buffers[step.output].bytes;
    if (step.donors.empty() && growth > headroom) {
      headroom = growth;
      if (!prepare(nullptr, later)) return;
    }
    for (const plan::BufferId freed : step.frees) growth -= plan_.buffers[freed].bytes;
  }
}

}  // namespace tensord::runtime
