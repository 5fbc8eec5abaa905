#include "kernels/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>

namespace tensord::kernels {
namespace {

// Waking a thread takes as long as a short kernel, so one that expects to go on soon stays awake
// for a while. It gives way to any other that wants its core.
void SpinUntil(absl::FunctionRef<bool()> ready) {
  constexpr std::chrono::microseconds kPatience(300);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

// Shared, because a helper may start after the loop is over. It then finds nothing to claim, and
// never touches `body`.
struct Loop {
  Loop(int64_t count, absl::FunctionRef<void(int64_t)> body) : count(count), body(body) {}

  void Help() {
    for (int64_t index = next++; index < count; index = next++) {
      body(index);
      if (++finished == count) {
        const std::lock_guard lock(mutex);
        done.notify_one();
      }
    }
  }

  void Wait() {
    SpinUntil([&] { return finished == count; });
    std::unique_lock lock(mutex);
    done.wait(lock, [&] { return finished == count; });
  }

  const int64_t count;
  const absl::FunctionRef<void(int64_t)> body;
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> finished = 0;
  std::mutex mutex;
  std::condition_variable done;
};

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Post(std::function<void()> task) {
  ++unfinished_;
  Enqueue([this, task = std::move(task)] {
    task();
    --unfinished_;
  });
}

void ThreadPool::Enqueue(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    queued_ = tasks_.size();
  }
  wake_.notify_one();
}

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body) {
  const int64_t helpers = std::min<int64_t>(count, size()) - 1;
  if (helpers <= 0) {
    for (int64_t index = 0; index < count; ++index) body(index);
    return;
  }
  const auto loop = std::make_shared<Loop>(count, body);
  for (int64_t i = 0; i < helpers; ++i) {
    Enqueue([this, loop] {
      loop->Help();
      // The batch that this was part of will soon launch its next kernel, unless it is over.
      SpinUntil([&] { return queued_ > 0 || unfinished_ == 0; });
    });
  }
  loop->Help();
  loop->Wait();
}

void ThreadPool::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    queued_ = tasks_.size();
    lock.unlock();
    task();
  }
}

}  // namespace tensord::kernels
