#pragma once

#include <span>
#include <vector>

#include "server/runtime/batch.h"
#include "server/runtime/execution.h"
#include "server/runtime/lowering.h"

namespace tensord::runtime {

// A batch's failures, one for each cause, over all its segments.
class Failures {
 public:
  BatchResult::Failure& For(const CausePtr& cause);
  std::vector<BatchResult::Failure> Take() { return std::move(list_); }

 private:
  std::vector<BatchResult::Failure> list_;
  absl::flat_hash_map<const Cause*, size_t> positions_;
};

// Follows the faults of a run through the graph as it was before fusion, so that each op fails by
// its own inputs alone. Costs nothing if there were none.
class Verdicts {
 public:
  Verdicts(const Batch& batch, const Lowering& lowering, const plan::Plan& plan,
           std::span<const Execution::Fault> faults);

  // Why the value does not exist; null if it does.
  CausePtr Of(const Binding& binding) const;
  // Why a value that exists could not be put in order for reading.
  const CausePtr& unreadable() const { return unreadable_; }
  void Report(Failures& failures) const;

 private:
  CausePtr OfOp(const Lowering::Op& op, bool replace) const;

  const Batch& batch_;
  const Lowering& lowering_;
  // By node. They differ for an update that failed and restored its base.
  std::vector<CausePtr> reported_;
  std::vector<CausePtr> missing_;
  CausePtr unreadable_;
};

}  // namespace tensord::runtime
