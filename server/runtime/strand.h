#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "kernels/fence.h"
#include "kernels/thread_pool.h"

namespace tensord::runtime {

// What unfinished work waits for; nothing once it is finished. A fence that has passed only lets
// other work go first.
using Pause = std::optional<kernels::Fence>;

// Work that can stop and go on later, on another thread.
class Task {
 public:
  enum class Turn : uint8_t {
    // On a thread that has other calls or fences to serve: only what takes less time than handing
    // it to a worker would.
    kBrief,
    // On a worker: about a millisecond, or one kernel.
    kFull,
  };

  static constexpr std::chrono::milliseconds kFullTurn{1};

  virtual ~Task() = default;

  virtual Pause Advance(Turn turn) = 0;
  // Asked at each pause, until it says yes: whether later tasks may start before it has finished.
  virtual bool StepsAside() { return false; }
};

// Runs tasks one at a time, in order. Between turns it goes to the back of its share's line,
// and it holds no thread while it waits. Thread-safe.
class Strand : public std::enable_shared_from_this<Strand> {
 public:
  Strand(kernels::ThreadPool& pool, std::shared_ptr<kernels::Share> share)
      : pool_(pool), share_(std::move(share)) {}

  // True if the strand was idle. The caller must then Start it, holding no lock: the task may
  // finish before that returns.
  [[nodiscard]] bool Push(std::unique_ptr<Task> task);
  void Start();

 private:
  void TakeTurn(Task::Turn turn);
  Task& Front();
  // Removes the first task, and starts the next.
  std::unique_ptr<Task> Pop();
  void Resume(const kernels::Fence& after);

  kernels::ThreadPool& pool_;
  const std::shared_ptr<kernels::Share> share_;
  // It has one task, which stepped aside from another strand.
  bool aside_ = false;
  std::mutex mutex_;
  // The first is the one under way.
  std::deque<std::unique_ptr<Task>> tasks_;
};

}  // namespace tensord::runtime
