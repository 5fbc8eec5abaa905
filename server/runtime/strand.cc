#include "server/runtime/strand.h"

#include <utility>

namespace tensord::runtime {

bool Strand::Push(std::unique_ptr<Task> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  return tasks_.size() == 1;
}

void Strand::Start() { TakeTurn(Task::Turn::kBrief); }

void Strand::TakeTurn(Task::Turn turn) {
  // A finished task may have held the last reference to this strand's owner.
  const std::shared_ptr<Strand> self = shared_from_this();
  Task& task = Front();
  Pause pause = task.Advance(turn);
  // With nobody to make way for, changing threads would only cost a wake-up and the caches.
  while (turn == Task::Turn::kFull && pause && pause->passed() && pool_.is_clear()) {
    pause = task.Advance(turn);
  }
  if (!pause) {
    Pop();
  } else if (aside_ || !task.StepsAside()) {
    Resume(*pause);
  } else {
    const auto own = std::make_shared<Strand>(pool_, share_);
    own->aside_ = true;
    own->tasks_.push_back(Pop());
    own->Resume(*pause);
  }
}

void Strand::Resume(const kernels::Fence& after) {
  if (after.passed()) {
    pool_.Post([self = shared_from_this()] { self->TakeTurn(Task::Turn::kFull); }, share_);
  } else {
    after.Then([self = shared_from_this()] { self->Start(); });
  }
}

Task& Strand::Front() {
  const std::lock_guard lock(mutex_);
  return *tasks_.front();
}

std::unique_ptr<Task> Strand::Pop() {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Task> first = std::move(tasks_.front());
  tasks_.pop_front();
  if (!tasks_.empty()) Resume(kernels::Fence());
  return first;
}

}  // namespace tensord::runtime
