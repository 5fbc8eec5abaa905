#include "kernels/vulkan/timeline.h"

#include <utility>

namespace tensord::kernels::vulkan {
namespace {

constexpr size_t kMostSpares = 32;

}  // namespace

Timeline::~Timeline() {
  if (!watcher_.joinable()) return;
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_one();
  watcher_.join();
}

absl::Status Timeline::Start() {
  const Instance& vk = context_.vk();
  vk.GetDeviceQueue(context_.device(), context_.survey().queue_family, 0, &queue_);
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  TENSORD_TRY(context_.Make(vk.CreateSemaphore, vk.DestroySemaphore, "vkCreateSemaphore",
                            {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type},
                            semaphore_));
  watcher_ = std::thread([this] { Watch(); });
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Recording>> Timeline::Record() {
  if (context_.lost().passed()) return context_.lost().status();
  std::unique_ptr<Recording> recording;
  if (const std::lock_guard lock(mutex_); !spares_.empty()) {
    recording = std::move(spares_.back());
    spares_.pop_back();
  }
  if (recording == nullptr) recording = std::make_unique<Recording>(context_, staging_);
  TENSORD_TRY(recording->Begin());
  return recording;
}

Fence Timeline::Submit(std::unique_ptr<Recording> recording) {
  barriers_ += recording->barriers();
  const std::lock_guard lock(mutex_);
  absl::Status status = Enqueue(*recording);
  under_way_.push_back(
      {std::move(recording), std::move(status), static_cast<uint64_t>(submissions())});
  wake_.notify_one();
  return under_way_.back().done;
}

absl::Status Timeline::Enqueue(Recording& recording) {
  const absl::StatusOr<VkCommandBuffer> commands = recording.End();
  TENSORD_TRY(commands.status());
  const uint64_t count = submissions() + 1;
  const VkTimelineSemaphoreSubmitInfo counts = {
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &count};
  VkSemaphore semaphore = semaphore_.get();
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &counts,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &*commands,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &semaphore};
  TENSORD_TRY(
      context_.Check(context_.vk().QueueSubmit(queue_, 1, &info, nullptr), "vkQueueSubmit"));
  ++submissions_;
  return absl::OkStatus();
}

void Timeline::Watch() {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, [&] { return stopping_ || !under_way_.empty(); }), !under_way_.empty()) {
    auto [recording, status, count, done] = std::move(under_way_.front());
    under_way_.pop_front();
    lock.unlock();

    VkSemaphore semaphore = semaphore_.get();
    const VkSemaphoreWaitInfo wait = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                      .semaphoreCount = 1,
                                      .pSemaphores = &semaphore,
                                      .pValues = &count};
    // If it cannot tell whether the work is done, no memory is safe to reuse.
    if (context_.vk().WaitSemaphores(context_.device(), &wait, UINT64_MAX) != VK_SUCCESS) {
      status = context_.Check(VK_ERROR_DEVICE_LOST, "vkWaitSemaphores");
    }
    recording->Finish(status.ok());
    lock.lock();
    if (status.ok() && spares_.size() < kMostSpares) spares_.push_back(std::move(recording));
    lock.unlock();
    recording.reset();
    done.Signal(std::move(status));
    lock.lock();
  }
}

}  // namespace tensord::kernels::vulkan
