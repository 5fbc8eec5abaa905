#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/status/status.h"
#include "kernels/arithmetic.h"
#include "kernels/cpu/range.h"
#include "kernels/device.h"
#include "kernels/thread_pool.h"

namespace tensord::kernels::cpu {

// The threads that work on one launch. After a failure or an interruption, they start no more
// tasks.
class Crew {
 public:
  Crew(ThreadPool& pool, Interruption interruption) : pool_(pool), interruption_(interruption) {}

  int size() const { return pool_.size(); }

  // A task may call this too.
  void ForEach(int64_t tasks, absl::FunctionRef<void(int64_t)> body) {
    pool_.ParallelFor(tasks, [&](int64_t task) {
      if (IsSound()) body(task);
    });
  }

  // Cuts `total` into parts of `size`, one task each.
  void ForEachPart(int64_t total, int64_t size, absl::FunctionRef<void(Range)> body) {
    ForEach(CeilDiv(total, size), [&](int64_t task) { body(Part(task, size, total)); });
  }

  // A long task asks this as it goes. Others' work may run meanwhile, so it must hold nothing that
  // another thread waits for.
  bool ShouldGoOn() {
    pool_.Yield();
    return IsSound();
  }

  void Report(const absl::Status& status) {
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    status_.Update(status);
    failed_ = true;
  }

  // Once no task is running.
  const absl::Status& status() const { return status_; }

 private:
  bool IsSound() {
    if (!failed_) Report(interruption_());
    return !failed_;
  }

  ThreadPool& pool_;
  Interruption interruption_;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  absl::Status status_;
};

}  // namespace tensord::kernels::cpu
