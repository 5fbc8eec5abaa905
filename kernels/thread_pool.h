#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tensord::kernels {

// The daemon's compute threads. Batches and the pieces of CPU kernels share them, so the daemon
// never asks for more cores than it was given. Thread-safe.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  // Runs what is still queued first.
  ~ThreadPool();

  int size() const { return static_cast<int>(threads_.size()); }

  void Post(std::function<void()> task);
  // Whether no task waits for a thread.
  bool is_clear() const { return queued_ == 0; }

  // Calls `body` once with each number below `count`, on this thread and on any that are idle.
  // Safe to call from a task: it never waits for a thread to become free.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body);

 private:
  void Enqueue(std::function<void()> task);
  void Work();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  // For a thread that spins without the lock: the length of the queue, and the posted tasks that
  // are queued or running. Help with a loop is not posted.
  std::atomic<size_t> queued_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace tensord::kernels
