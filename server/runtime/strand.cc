#include "server/runtime/strand.h"

#include <utility>

namespace tensord::runtime {

void Strand::Submit(std::unique_ptr<Task> task) {
  Task& submitted = *task;
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() > 1) return;
  }
  // A finished task may have held the last reference to this strand's owner.
  shared_from_this()->TakeTurn(submitted, Task::Turn::kBrief);
}

void Strand::TakeTurn(Task& task, Task::Turn turn) {
  Task* next = &task;
  if (task.Advance(turn)) {
    std::unique_ptr<Task> finished;
    const std::lock_guard lock(mutex_);
    finished = std::move(tasks_.front());
    tasks_.pop_front();
    if (tasks_.empty()) return;
    next = tasks_.front().get();
  }
  pool_.Post([self = shared_from_this(), next] { self->TakeTurn(*next, Task::Turn::kFull); });
}

}  // namespace tensord::runtime
