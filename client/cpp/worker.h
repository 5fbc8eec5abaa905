#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace tensord::client {

// Runs tasks in order, on a thread that starts with the first. Thread-safe.
class Worker {
 public:
  Worker();
  ~Worker() { Stop(); }

  // After `Stop`, runs the task on the calling thread.
  void Post(std::function<void()> task);
  // Waits for the tasks posted so far, unless one of them is the caller.
  void Stop();

 private:
  struct Queue;

  // The thread shares it, since a task may destroy the worker.
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace tensord::client
