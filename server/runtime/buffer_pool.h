#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/device.h"
#include "server/runtime/account.h"

namespace tensord::runtime {

using Clock = std::chrono::steady_clock;

class BufferPool;

// Device memory that is charged to an account, and goes back to its pool when destroyed. It holds
// stale bytes at first, so all of it must be written before a client can see it.
class Buffer {
 public:
  Buffer(BufferPool& pool, std::unique_ptr<kernels::Memory> memory, int64_t bytes,
         std::shared_ptr<Account> owner);
  ~Buffer();

  kernels::Memory& memory() const { return *memory_; }
  int64_t bytes() const { return bytes_; }

 private:
  BufferPool& pool_;
  std::unique_ptr<kernels::Memory> memory_;
  int64_t bytes_;
  std::shared_ptr<Account> owner_;
};

// Keeps freed memory for a while, since fresh pages cost more than most arithmetic. What is in use
// and what is kept stay under one limit together. Thread-safe; it outlives its buffers.
class BufferPool {
 public:
  BufferPool(kernels::Device& device, int64_t limit_bytes)
      : device_(device), limit_bytes_(limit_bytes) {}

  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes, std::shared_ptr<Account> owner);
  // Gives the device back what has not been reused since `cutoff`.
  void Trim(Clock::time_point cutoff);

  int64_t pooled_bytes() const;

 private:
  friend class Buffer;

  struct Spare {
    std::unique_ptr<kernels::Memory> memory;
    int64_t capacity;
    Clock::time_point since;
  };
  using Spares = std::list<Spare>;

  absl::StatusOr<std::unique_ptr<kernels::Memory>> Take(int64_t capacity);
  void Give(std::unique_ptr<kernels::Memory> memory, int64_t bytes);
  // The caller destroys `evicted` after unlocking, as that can be slow.
  void EvictOldest(Spares& evicted);

  kernels::Device& device_;
  const int64_t limit_bytes_;

  mutable std::mutex mutex_;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  int64_t pooled_bytes_ = 0;
  // Both oldest first.
  Spares spares_;
  absl::flat_hash_map<int64_t, std::deque<Spares::iterator>> by_capacity_;
};

}  // namespace tensord::runtime
