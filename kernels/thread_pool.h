#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"

namespace tensord::kernels {

class Share;

// The daemon's compute threads. Batches and the pieces of CPU kernels share them, so the daemon
// keeps to the cores that it was given. A thread computes only while it has one of the pool's
// seats, which a FairQueue hands out. Thread-safe.
class ThreadPool {
 public:
  explicit ThreadPool(int seats);
  // Runs what is still queued first.
  ~ThreadPool();

  int size() const { return size_; }

  // A share's tasks start in order. With none, the task goes to the pool's own.
  void Post(std::function<void()> task, std::shared_ptr<Share> share = nullptr);
  // Whether nobody wants a seat.
  bool is_clear() const;

  // Calls `body` once with each number below `count`, on this thread and on any that get a seat,
  // which are charged to the calling task's share. It yields between the calls, and never waits for
  // a helper to start.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body);

  // A long task calls this often, holding no lock. If more deserving work waits, the thread gives
  // up its seat and sleeps until it has one again. On a thread that is not the pool's it does
  // nothing.
  void Yield();
  // How long this thread has slept so, in all.
  static std::chrono::nanoseconds TimeYielded();

  // Call it a few times a second. It finds a seat for work that tasks which never yield are holding
  // up, and ends the idle threads that stood in for those that yielded.
  void Review();

 private:
  class State;

  const int size_;
  const std::unique_ptr<State> state_;
};

}  // namespace tensord::kernels
