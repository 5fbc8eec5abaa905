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

// Sizes are rounded up by at most a sixteenth, so that similar tensors can reuse each other's
// memory.
int64_t CapacityFor(int64_t bytes) {
  const int64_t unit = std::max<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 16, 64);
  return kernels::RoundUp(std::max<int64_t>(bytes, 1), unit);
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

graph::DeviceId Buffer::device() const { return pool_.id_; }

absl::StatusOr<std::shared_ptr<Buffer>> BufferPool::Allocate(int64_t bytes,
                                                             std::shared_ptr<Account> owner) {
  auto memory = Take(CapacityFor(bytes));
  if (absl::IsResourceExhausted(memory.status())) {
    return absl::ResourceExhaustedError(fmt::format("out of memory on {} for {} more bytes: {}",
                                                    device_.info().name, bytes,
                                                    std::string(memory.status().message())));
  }
  if (!memory.ok()) return memory.status();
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
    if (const auto found = index_.lower_bound({capacity, INT64_MIN});
        found != index_.end() && found->first.capacity == capacity) {
      auto memory = std::move(found->second->memory);
      spares_.erase(found->second);
      index_.erase(found);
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
  // On the host, the newest is the likeliest to be in cache. On an accelerator, a fixed order gives
  // a repeated batch the same addresses, which makes it cheaper to replay.
  const Key key = {
      capacity, device_.info().is_accelerator ? std::bit_cast<int64_t>(memory.get()) : -++gifts_};
  index_.emplace(key, spares_.insert(spares_.end(), {std::move(memory), key, Clock::now()}));
}

void BufferPool::EvictOldest(Spares& evicted) {
  untrimmed_ = Clock::now();
  index_.erase(spares_.front().key);
  pooled_bytes_ -= spares_.front().key.capacity;
  evicted.splice(evicted.end(), spares_, spares_.begin());
}

void BufferPool::Trim(Clock::time_point cutoff) {
  Spares evicted;
  std::unique_lock lock(mutex_);
  while (!spares_.empty() && spares_.front().since <= cutoff) EvictOldest(evicted);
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
