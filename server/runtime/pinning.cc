// The part of Residency that keeps buffers on the accelerator.
#include <fmt/format.h>

#include "server/runtime/residency.h"

namespace tensord::runtime {

absl::Status Residency::Pin(Buffer& buffer, std::span<const Buffer* const> leaving) {
  const std::lock_guard lock(mutex_);
  const int64_t added = buffer.pins_ == 0 ? CapacityFor(buffer.bytes_) : 0;
  int64_t total = pinned_bytes_ + added;
  for (const Buffer* other : leaving) {
    const bool frees = other->residency_ == this && other != &buffer && other->pins_ == 1;
    if (frees) total -= CapacityFor(other->bytes_);
  }
  if (const int64_t limit = pool_.limit_bytes() / 2; total > limit) {
    return absl::ResourceExhaustedError(
        fmt::format("pinning it would make {} bytes pinned on {}; the limit is {}, half of its "
                    "memory",
                    total, accelerator_.info().name, limit));
  }
  pinned_bytes_ += added;
  ++buffer.pins_;
  return absl::OkStatus();
}

void Residency::Unpin(Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  if (--buffer.pins_ == 0) pinned_bytes_ -= CapacityFor(buffer.bytes_);
}

absl::StatusOr<Pause> Residency::Bring(Buffer& buffer) {
  const kernels::Fence change = pool_.NextChange();
  const std::lock_guard lock(mutex_);
  DiscardFailed(buffer);
  if (!buffer.is_away()) {
    Put(buffer, Place::kStaying);
    return buffer.device_.ready.passed() ? std::nullopt : Pause(buffer.device_.ready);
  }
  const Room room = Vacate(CapacityFor(buffer.bytes_), {}, Outlook(0, false, nullptr), -1);
  if (room == Room::kNever) {
    return pool_.OutOfMemory(buffer.bytes_, "it is full, and nothing can be spilled");
  }
  if (room == Room::kSoon) return Pause(change);
  const BlockPtr block = pool_.Reserve(buffer.bytes_);
  if (block == nullptr) return Pause(kernels::Fence());
  Install(buffer, {block, mover_.Move({buffer.host_.block, block, buffer.bytes_, buffer.owner()})});
  return Pause(buffer.device_.ready);
}

}  // namespace tensord::runtime
