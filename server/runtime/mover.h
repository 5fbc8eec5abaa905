#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "kernels/thread_pool.h"
#include "server/runtime/account.h"
#include "server/runtime/buffer_pool.h"

namespace tensord::runtime {

// Up to this, a copy may wait behind kernels, and gains nothing from pinned memory.
inline constexpr int64_t kSmallCopyBytes = 64 << 10;

// Copies between an accelerator and the host beside the kernels, with a stream and a thread for
// each direction. Thread-safe. No call blocks or runs a fence's actions, so any lock may be held.
class Mover {
 public:
  struct Order {
    BlockPtr from;
    // It need not be filled yet.
    BlockPtr to;
    int64_t bytes;
    std::shared_ptr<Account> account;
    // Of `from`.
    int64_t first_byte = 0;
    kernels::Fence after;
  };

  Mover(kernels::Device& accelerator, BufferPool& pool);
  // Waits for the copies.
  ~Mover();

  // It lets go of the blocks before the fence passes, and stirs the pool after.
  kernels::Fence Move(Order order);
  // Passes after `fence`, on a thread that holds no lock.
  kernels::Fence Relay(const kernels::Fence& fence);

 private:
  struct Direction {
    std::unique_ptr<kernels::Stream> stream;
    kernels::ThreadPool thread{1};
  };

  void Start(std::shared_ptr<Order> order, kernels::Stream& stream, const kernels::Fence& done);

  const kernels::Device& accelerator_;
  BufferPool& pool_;
  std::mutex mutex_;
  std::condition_variable idle_;
  int64_t under_way_ = 0;
  Direction in_;
  Direction out_;
  kernels::ThreadPool relay_{1};
};

}  // namespace tensord::runtime
