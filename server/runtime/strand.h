#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "kernels/thread_pool.h"

namespace tensord::runtime {

// Work that can stop and go on later, on another thread.
class Task {
 public:
  enum class Turn : uint8_t {
    // On the thread that submitted it, which has other calls to serve: only what takes less time
    // than handing it to a worker would.
    kBrief,
    // On a worker: about a millisecond, or one kernel.
    kFull,
  };

  virtual ~Task() = default;

  // True once it is finished.
  virtual bool Advance(Turn turn) = 0;
};

// Runs tasks one at a time, in order. Between turns it goes to the back of the pool's queue, so
// strands share the workers. Thread-safe.
class Strand : public std::enable_shared_from_this<Strand> {
 public:
  explicit Strand(kernels::ThreadPool& pool) : pool_(pool) {}

  // The task may finish before this returns.
  void Submit(std::unique_ptr<Task> task);

 private:
  void TakeTurn(Task& task, Task::Turn turn);

  kernels::ThreadPool& pool_;
  std::mutex mutex_;
  // The first is the one under way.
  std::deque<std::unique_ptr<Task>> tasks_;
};

}  // namespace tensord::runtime
