#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/vulkan/recording.h"

namespace tensord::kernels::vulkan {

// A device's queue. A timeline semaphore counts the command buffers that it has finished, and one
// thread waits on that. Thread-safe.
class Timeline {
 public:
  Timeline(Context& context, Heap& staging) : context_(context), staging_(staging) {}
  // Waits for all that it was given.
  ~Timeline();

  absl::Status Start();
  // One that has begun.
  absl::StatusOr<std::unique_ptr<Recording>> Record();
  // Fences pass in the order of these calls, even where the driver refuses one.
  Fence Submit(std::unique_ptr<Recording> recording);

  int64_t submissions() const { return submissions_; }
  int64_t barriers() const { return barriers_; }

 private:
  struct Submission {
    std::unique_ptr<Recording> recording;
    absl::Status status;
    // What the semaphore has counted when it is done, or when those before it are if it was
    // refused.
    uint64_t count;
    Fence done = Fence::Pending();
  };

  absl::Status Enqueue(Recording& recording);
  void Watch();

  Context& context_;
  Heap& staging_;
  VkQueue queue_ = nullptr;
  Owned<VkSemaphore> semaphore_;
  std::atomic<int64_t> submissions_ = 0;
  std::atomic<int64_t> barriers_ = 0;

  // It guards the queue too.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Submission> under_way_;
  std::vector<std::unique_ptr<Recording>> spares_;
  bool stopping_ = false;
  std::thread watcher_;
};

}  // namespace tensord::kernels::vulkan
