#include "server/runtime/revocation.h"

#include <algorithm>
#include <mutex>

namespace tensord::runtime {

class Revocation::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(kernels::Fence cancelled) : cancelled_(std::move(cancelled)) {}

  void Take(std::unique_ptr<RevocableTask> task) {
    revocable_ = task.get();
    task_ = std::move(task);
  }

  void Arm() { cancelled_.Then(Later(&State::TryToRevoke)); }

  Pause Advance(Task::Turn turn) {
    std::unique_lock lock(mutex_);
    RevocableTask* const revocable = std::exchange(revocable_, nullptr);
    lock.unlock();
    Pause pause = task_->Advance(turn);
    if (!pause || revocable == nullptr || revocable->has_begun()) return pause;

    kernels::Fence wake = pause->passed() ? kernels::Fence() : kernels::Fence::Pending();
    lock.lock();
    revocable_ = revocable;
    if (!wake.passed()) wake_ = wake;
    lock.unlock();
    pause->Then(Later(&State::Wake));
    if (cancelled_.passed()) TryToRevoke();
    return wake;
  }

  bool StepsAside() {
    const std::lock_guard lock(mutex_);
    return task_->StepsAside();
  }

 private:
  // A fence may outlast the task.
  std::function<void()> Later(void (State::*action)()) {
    return [weak = weak_from_this(), action] {
      if (const auto self = weak.lock()) (*self.*action)();
    };
  }

  void TryToRevoke() {
    std::unique_lock lock(mutex_);
    RevocableTask* const revocable = std::exchange(revocable_, nullptr);
    if (revocable == nullptr) return;
    const std::unique_ptr<Task> revoked = std::exchange(task_, revocable->Remains());
    lock.unlock();
    revocable->Revoke();
    Wake();
  }

  void Wake() {
    std::unique_lock lock(mutex_);
    const std::optional<kernels::Fence> wake = std::exchange(wake_, std::nullopt);
    lock.unlock();
    if (wake) wake->Signal();
  }

  const kernels::Fence cancelled_;
  std::mutex mutex_;
  std::unique_ptr<Task> task_;
  // The same task, while it has not begun and no thread is advancing it.
  RevocableTask* revocable_ = nullptr;
  // What the strand waits for, in place of that task's own pause.
  std::optional<kernels::Fence> wake_;
};

class Revocation::CoveredTask final : public Task {
 public:
  explicit CoveredTask(std::shared_ptr<State> state) : state_(std::move(state)) {}

  Pause Advance(Turn turn) override { return state_->Advance(turn); }
  bool StepsAside() override { return state_->StepsAside(); }

 private:
  const std::shared_ptr<State> state_;
};

Revocation::Revocation(const std::optional<kernels::Fence>& cancelled)
    : state_(cancelled ? std::make_shared<State>(*cancelled) : nullptr) {}

std::unique_ptr<Task> Revocation::Cover(std::unique_ptr<RevocableTask> task) {
  if (state_ == nullptr) return task;
  state_->Take(std::move(task));
  return std::make_unique<CoveredTask>(state_);
}

void Revocation::Arm() {
  if (const std::shared_ptr<State> state = std::move(state_)) state->Arm();
}

BatchRemains::BatchRemains(const Batch& batch, const Scope& scope, const CausePtr& cause,
                           kernels::Fence previous, kernels::Fence filled,
                           std::shared_ptr<void> busy, std::shared_ptr<Account> account)
    : busy_(std::move(busy)), previous_(std::move(previous)), filled_(std::move(filled)) {
  using Kind = Scope::Name::Kind;
  // For each name, the imported one that it stands for, if any.
  std::vector<const Scope::Name*> origins;
  origins.reserve(scope.names.size());
  for (const Scope::Name& name : scope.names) {
    origins.push_back(name.kind == Kind::kImported ? &name : nullptr);
  }
  for (const Batch::Op& op : batch.ops) {
    for (size_t i = 0; i < std::min({size_t{op.replace}, op.operands.size(), op.results.size()});
         ++i) {
      const auto* old = std::get_if<Handle>(&op.operands[i]);
      if (old != nullptr) origins[op.results[i]] = origins[*old];
    }
  }
  for (size_t i = 0; i < scope.names.size(); ++i) {
    const auto& [handle, kind, cell] = scope.names[i];
    // A lookup or a program is there already, and others may be reading it.
    if (kind != Kind::kKept || cell->filled.passed()) continue;
    cell->entry = cause;
    if (origins[i] != nullptr) fallbacks_.push_back({cell, origins[i]->cell});
  }
  charge_ = Charge(std::move(account), Counter::kQueuedBytes,
                   Quota::kHandleBytes * (2 + std::ssize(fallbacks_)));
}

Pause BatchRemains::Advance(Turn /*turn*/) {
  if (!previous_.passed()) return previous_;
  for (; !fallbacks_.empty(); fallbacks_.pop_back()) {
    const auto& [result, old] = fallbacks_.back();
    if (!old->filled.passed()) return old->filled;
    result->entry = old->entry;
  }
  charge_ = {};
  filled_.Signal();
  return std::nullopt;
}

}  // namespace tensord::runtime
