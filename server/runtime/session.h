#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "server/plan/explain.h"
#include "server/runtime/batch.h"
#include "server/runtime/execution.h"
#include "server/runtime/strand.h"

namespace tensord::runtime {

// Gets an operation's outcome, exactly once: perhaps before the call returns, perhaps on a worker.
template <typename T>
using Done = std::function<void(T)>;

// Set to stop a batch.
using CancelFlag = std::shared_ptr<std::atomic<bool>>;

absl::Status SessionLost();

// One client's handles. Thread-safe: its operations take effect one at a time, in the order of the
// calls, and no call blocks.
class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Engine& engine, kernels::ThreadPool& workers, std::shared_ptr<Account> totals);
  ~Session();

  // An error means that the batch was refused whole.
  void Execute(Batch batch, Done<absl::StatusOr<BatchResult>> done, CancelFlag cancel = nullptr);
  void Explain(Batch batch, Done<absl::StatusOr<plan::Explanation>> done);
  void Define(Handle handle, Tensor tensor, Done<absl::Status> done);
  // Cancels its work and frees its tensors. Later operations give SessionLost.
  void Close(std::function<void()> done);

  // For a transfer, which runs beside the session's batches.
  Lane NewLane() const;
  Account& account() const { return *lane_.account; }
  bool closed() const { return closed_; }

 private:
  class BatchTask;

  // Runs `action` in its turn; on a worker, unless it is `brief`.
  void Then(bool brief, std::function<void()> action);
  void ReleaseAll();

  std::shared_ptr<Strand> strand_;
  std::atomic<bool> closed_ = false;

  // For the strand's tasks alone.
  Lane lane_;
  HandleTable handles_;
  uint64_t last_sequence_ = 0;
};

}  // namespace tensord::runtime
