#include "server/runtime/buffer_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/arithmetic.h"

namespace tensord::runtime {
namespace {

// Spares may exceed the recent peak of use by this much before the oldest go.
constexpr int64_t kSlackBytes = 64 << 20;

}  // namespace

int64_t CapacityFor(int64_t bytes) {
  const int64_t unit = std::max<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 16, 64);
  return kernels::RoundUp(std::max<int64_t>(bytes, 1), unit);
}

Block::~Block() { pool_.Give(*this); }

absl::Status Block::Fill() {
  if (memory_ != nullptr) return absl::OkStatus();
  displaced_.clear();
  auto memory = pinner_ ? pinner_->AllocatePinned(capacity_) : pool_.device_.Allocate(capacity_);
  if (!memory.ok()) {
    pool_.Trim(Clock::time_point::max());
    pinner_ = nullptr;
    memory = pool_.device_.Allocate(capacity_);
  }
  if (memory.ok()) memory_ = std::move(*memory);
  if (!absl::IsResourceExhausted(memory.status())) return memory.status();
  return pool_.OutOfMemory(capacity_, std::string(memory.status().message()));
}

BlockPtr BufferPool::Reserve(int64_t bytes, kernels::Device* pinner) {
  const int64_t capacity = CapacityFor(bytes);
  const bool pinned = pinner != nullptr;
  const std::lock_guard lock(mutex_);
  if (capacity > limit_bytes_ - used_bytes_) return nullptr;
  used_bytes_ += capacity;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  auto block = std::make_shared<Block>(*this, capacity, pinner);
  const auto found = index_.lower_bound({capacity, pinned, INT64_MIN});
  if (found != index_.end() && found->first.capacity == capacity && found->first.pinned == pinned) {
    block->memory_ = std::move(found->second->memory);
    spares_.erase(found->second);
    index_.erase(found);
    pooled_bytes_ -= capacity;
    return block;
  }
  const int64_t ceiling = std::min(limit_bytes_, peak_bytes_ + kSlackBytes);
  while (used_bytes_ + pooled_bytes_ > ceiling) block->displaced_.push_back(EvictOldest());
  return block;
}

absl::StatusOr<BlockPtr> BufferPool::Allocate(int64_t bytes, kernels::Device* pinner) {
  BlockPtr block = Reserve(bytes, pinner);
  if (block == nullptr) {
    return OutOfMemory(bytes,
                       fmt::format("they take a block of {}, and {} of the limit of {} are in use",
                                   CapacityFor(bytes), used_bytes(), limit_bytes_));
  }
  if (absl::Status status = block->Fill(); !status.ok()) return status;
  return block;
}

absl::Status BufferPool::OutOfMemory(int64_t bytes, std::string_view why) const {
  return absl::ResourceExhaustedError(
      fmt::format("out of memory on {} for {} more bytes: {}", device_.info().name, bytes, why));
}

void BufferPool::Give(Block& block) {
  std::unique_lock lock(mutex_);
  used_bytes_ -= block.capacity_;
  if (block.memory_ != nullptr) {
    pooled_bytes_ += block.capacity_;
    // On the host, the newest is the likeliest to be in cache. On an accelerator, a fixed order
    // gives a repeated batch the same addresses, which makes it cheaper to replay.
    const Key key = {block.capacity_, block.is_pinned(),
                     on_host_ ? -++gifts_ : std::bit_cast<int64_t>(block.memory_.get())};
    index_.emplace(key,
                   spares_.insert(spares_.end(), {std::move(block.memory_), key, Clock::now()}));
  }
  if (!change_) return;
  lock.unlock();
  Stir();
}

kernels::Fence BufferPool::NextChange() {
  const std::lock_guard lock(mutex_);
  if (!change_) change_ = kernels::Fence::Pending();
  return *change_;
}

void BufferPool::Stir() {
  std::unique_lock lock(mutex_);
  const std::optional<kernels::Fence> change = std::exchange(change_, std::nullopt);
  lock.unlock();
  if (change) change->Signal();
}

std::unique_ptr<kernels::Memory> BufferPool::EvictOldest() {
  untrimmed_ = Clock::now();
  Spare oldest = std::move(spares_.front());
  spares_.pop_front();
  index_.erase(oldest.key);
  pooled_bytes_ -= oldest.key.capacity;
  return std::move(oldest.memory);
}

void BufferPool::Trim(Clock::time_point cutoff) {
  std::vector<std::unique_ptr<kernels::Memory>> evicted;
  std::unique_lock lock(mutex_);
  while (!spares_.empty() && spares_.front().since <= cutoff) evicted.push_back(EvictOldest());
  if (!evicted.empty()) peak_bytes_ = used_bytes_ + pooled_bytes_;
  if (!untrimmed_ || (evicted.empty() && *untrimmed_ > cutoff)) return;
  untrimmed_.reset();
  lock.unlock();
  evicted.clear();
  device_.Trim();
}

int64_t BufferPool::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

int64_t BufferPool::pooled_bytes() const {
  const std::lock_guard lock(mutex_);
  return pooled_bytes_;
}

}  // namespace tensord::runtime
