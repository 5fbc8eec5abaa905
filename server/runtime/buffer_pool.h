#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "kernels/device.h"

namespace tensord::runtime {

using Clock = std::chrono::steady_clock;

class BufferPool;

// Memory that counts against a pool's limit, and goes back to the pool when destroyed. It holds
// stale bytes at first, so all of it must be written before a client can see it. Work that uses it
// must hold it until that work is done.
class Block {
 public:
  Block(BufferPool& pool, int64_t capacity, kernels::Device* pinner)
      : pool_(pool), capacity_(capacity), pinner_(pinner) {}
  ~Block();

  // Gets its memory from the device, unless it has that. It may be slow.
  absl::Status Fill();
  // These two once it is filled.
  kernels::Memory& memory() const { return *memory_; }
  bool is_pinned() const { return pinner_ != nullptr; }

  BufferPool& pool() const { return pool_; }
  int64_t capacity() const { return capacity_; }
  bool is_on_host() const;

 private:
  friend class BufferPool;

  BufferPool& pool_;
  const int64_t capacity_;
  kernels::Device* pinner_;
  std::unique_ptr<kernels::Memory> memory_;
  // The spares that had to make way for it, until it is filled.
  std::vector<std::unique_ptr<kernels::Memory>> displaced_;
};
using BlockPtr = std::shared_ptr<Block>;

// Sizes are rounded up by at most a sixteenth, so that similar tensors can reuse each other's
// memory.
int64_t CapacityFor(int64_t bytes);

// Keeps freed memory for a while, since fresh pages cost more than most arithmetic. What is in use
// and what is kept stay under one limit together. Thread-safe; it outlives its blocks.
class BufferPool {
 public:
  BufferPool(kernels::Device& device, int64_t limit_bytes)
      : device_(device), on_host_(!device.info().is_accelerator), limit_bytes_(limit_bytes) {}

  // Quick, as it leaves the block to be filled. Null if that would pass the limit. With a `pinner`
  // the memory is pinned, unless the system refuses that.
  BlockPtr Reserve(int64_t bytes, kernels::Device* pinner = nullptr);
  // The same, and filled.
  absl::StatusOr<BlockPtr> Allocate(int64_t bytes, kernels::Device* pinner = nullptr);
  absl::Status OutOfMemory(int64_t bytes, std::string_view why) const;
  // Gives the system back what has not been reused since `cutoff`.
  void Trim(Clock::time_point cutoff);

  // Passes when next a block comes back, or at Stir. Whoever does that may hold any lock.
  kernels::Fence NextChange();
  void Stir();

  int64_t limit_bytes() const { return limit_bytes_; }
  int64_t used_bytes() const;
  int64_t largest_block() const { return device_.info().largest_allocation; }
  int64_t free_bytes() const { return limit_bytes_ - used_bytes(); }
  int64_t pooled_bytes() const;

 private:
  friend class Block;

  // Of spares of one kind, the first in rank is reused.
  struct Key {
    int64_t capacity;
    bool pinned;
    int64_t rank;

    bool operator<(const Key& other) const {
      return std::tie(capacity, pinned, rank) < std::tie(other.capacity, other.pinned, other.rank);
    }
  };

  struct Spare {
    std::unique_ptr<kernels::Memory> memory;
    Key key;
    Clock::time_point since;
  };
  using Spares = std::list<Spare>;

  void Give(Block& block);
  // The caller destroys it after unlocking, as that can be slow.
  std::unique_ptr<kernels::Memory> EvictOldest();

  kernels::Device& device_;
  const bool on_host_;
  const int64_t limit_bytes_;

  mutable std::mutex mutex_;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  int64_t pooled_bytes_ = 0;
  int64_t gifts_ = 0;
  // When the device last got memory back, unless it has been trimmed since.
  std::optional<Clock::time_point> untrimmed_;
  // Oldest first.
  Spares spares_;
  absl::btree_map<Key, Spares::iterator> index_;
  std::optional<kernels::Fence> change_;
};

inline bool Block::is_on_host() const { return pool_.on_host_; }

}  // namespace tensord::runtime
