#include "server/runtime/buffer_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace tensord::runtime {
namespace {

// Spares may exceed the recent peak of use by this much before the oldest go.
constexpr int64_t kSlackBytes = 64 << 20;

// Sizes are rounded up by at most a sixteenth, so that similar tensors can reuse each other's
// memory.
int64_t CapacityFor(int64_t bytes) {
  const int64_t unit = std::max<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 16, 64);
  return (std::max<int64_t>(bytes, 1) + unit - 1) / unit * unit;
}

}  // namespace

Buffer::Buffer(BufferPool& pool, std::unique_ptr<kernels::Memory> memory, int64_t bytes,
               std::shared_ptr<Account> owner)
    : pool_(pool), memory_(std::move(memory)), bytes_(bytes), owner_(std::move(owner)) {
  owner_->Add(Counter::kAllocations);
  owner_->Add(Counter::kAllocatedBytes, bytes_);
  owner_->Add(Counter::kLiveBytes, bytes_);
}

Buffer::~Buffer() {
  pool_.Give(std::move(memory_), bytes_);
  owner_->Add(Counter::kLiveBytes, -bytes_);
}

absl::StatusOr<std::shared_ptr<Buffer>> BufferPool::Allocate(int64_t bytes,
                                                             std::shared_ptr<Account> owner) {
  auto memory = Take(CapacityFor(bytes));
  if (!memory.ok()) {
    return absl::ResourceExhaustedError(fmt::format("out of memory on {} for {} more bytes: {}",
                                                    device_.info().name, bytes,
                                                    std::string(memory.status().message())));
  }
  return std::make_shared<Buffer>(*this, *std::move(memory), bytes, std::move(owner));
}

absl::StatusOr<std::unique_ptr<kernels::Memory>> BufferPool::Take(int64_t capacity) {
  {
    Spares evicted;
    const std::lock_guard lock(mutex_);
    if (capacity > limit_bytes_ - used_bytes_) {
      return absl::ResourceExhaustedError(
          fmt::format("they take a block of {}, and {} of the limit of {} are in use", capacity,
                      used_bytes_, limit_bytes_));
    }
    used_bytes_ += capacity;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
    if (const auto found = by_capacity_.find(capacity);
        found != by_capacity_.end() && !found->second.empty()) {
      // The newest is the likeliest to be in cache.
      auto memory = std::move(found->second.back()->memory);
      spares_.erase(found->second.back());
      found->second.pop_back();
      pooled_bytes_ -= capacity;
      return memory;
    }
    const int64_t ceiling = std::min(limit_bytes_, peak_bytes_ + kSlackBytes);
    while (used_bytes_ + pooled_bytes_ > ceiling) EvictOldest(evicted);
  }
  auto memory = device_.Allocate(capacity);
  if (memory.ok()) return memory;
  Trim(Clock::time_point::max());
  memory = device_.Allocate(capacity);
  if (!memory.ok()) {
    const std::lock_guard lock(mutex_);
    used_bytes_ -= capacity;
  }
  return memory;
}

void BufferPool::Give(std::unique_ptr<kernels::Memory> memory, int64_t bytes) {
  const int64_t capacity = CapacityFor(bytes);
  const std::lock_guard lock(mutex_);
  used_bytes_ -= capacity;
  pooled_bytes_ += capacity;
  by_capacity_[capacity].push_back(
      spares_.insert(spares_.end(), {std::move(memory), capacity, Clock::now()}));
}

void BufferPool::EvictOldest(Spares& evicted) {
  by_capacity_[spares_.front().capacity].pop_front();
  pooled_bytes_ -= spares_.front().capacity;
  evicted.splice(evicted.end(), spares_, spares_.begin());
}

void BufferPool::Trim(Clock::time_point cutoff) {
  Spares evicted;
  const std::lock_guard lock(mutex_);
  while (!spares_.empty() && spares_.front().since <= cutoff) EvictOldest(evicted);
  if (!evicted.empty()) peak_bytes_ = used_bytes_ + pooled_bytes_;
}

int64_t BufferPool::pooled_bytes() const {
  const std::lock_guard lock(mutex_);
  return pooled_bytes_;
}

}  // namespace tensord::runtime
