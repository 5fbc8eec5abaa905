#include "client/cpp/worker.h"

#include <condition_variable>
#include <deque>
#include <mutex>

namespace tensord::client {

struct Worker::Queue {
  // Empty once it has stopped and run dry.
  std::function<void()> Pop() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return stopped || !tasks.empty(); });
    if (tasks.empty()) return nullptr;
    std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    return task;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;
  bool stopped = false;
};

Worker::Worker() : queue_(std::make_shared<Queue>()) {}

void Worker::Post(std::function<void()> task) {
  std::unique_lock lock(queue_->mutex);
  if (queue_->stopped) {
    lock.unlock();
    task();
    return;
  }
  if (!thread_.joinable()) {
    thread_ = std::thread([queue = queue_] {
      while (const std::function<void()> next = queue->Pop()) next();
    });
  }
  queue_->tasks.push_back(std::move(task));
  queue_->changed.notify_one();
}

void Worker::Stop() {
  std::unique_lock lock(queue_->mutex);
  queue_->stopped = true;
  queue_->changed.notify_one();
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (thread.get_id() == std::this_thread::get_id()) thread.detach();
  if (thread.joinable()) thread.join();
}

}  // namespace tensord::client
