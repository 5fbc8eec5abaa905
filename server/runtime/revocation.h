// Taking back work that is still in line. Once it has begun, it looks out for its own cancellation.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "server/runtime/batch.h"
#include "server/runtime/handles.h"
#include "server/runtime/strand.h"

namespace tensord::runtime {

class RevocableTask : public Task {
 public:
  virtual bool has_begun() const = 0;
  // What takes its place in the line. It calls nobody back.
  virtual std::unique_ptr<Task> Remains() = 0;
  // Follows that: it lets go of what it holds, and answers its sender.
  virtual void Revoke() = 0;
};

// Revokes a task when a fence passes, unless the task has begun.
class Revocation {
 public:
  // With no fence, it never does.
  explicit Revocation(const std::optional<kernels::Fence>& cancelled);

  // Gives the task to put in the strand.
  std::unique_ptr<Task> Cover(std::unique_ptr<RevocableTask> task);
  // After that, holding no lock.
  void Arm();

 private:
  class State;
  class CoveredTask;

  std::shared_ptr<State> state_;
};

// What a revoked batch still owes its stream. Its kept handles get `cause`, but for the results of
// updates, which get the old values. It signals `filled` once those are there and `previous` has
// passed.
class BatchRemains final : public Task {
 public:
  // It holds `busy` until then.
  BatchRemains(const Batch& batch, const Scope& scope, const CausePtr& cause,
               kernels::Fence previous, kernels::Fence filled, std::shared_ptr<void> busy,
               std::shared_ptr<Account> account);

  Pause Advance(Turn turn) override;

 private:
  struct Fallback {
    std::shared_ptr<Cell> result;
    std::shared_ptr<Cell> old;
  };

  const std::shared_ptr<void> busy_;
  std::vector<Fallback> fallbacks_;
  Charge charge_;
  const kernels::Fence previous_;
  const kernels::Fence filled_;
};

}  // namespace tensord::runtime
