#pragma once

#include <optional>
#include <vector>

#include "server/graph/subgraph.h"
#include "server/runtime/execution.h"

namespace tensord::runtime {

// One run of a subgraph: once, or as a loop. It fails as a whole.
//
// A loop queues iteration after iteration without waiting for a device. It stops to look at its
// index checks only a few times a second, which is also when it reports.
class Invocation {
 public:
  // If it fails, the first `restored` arguments are left as they were. `caller` is the one whose
  // subgraph this one is a step of.
  Invocation(Stage& stage, const graph::Subgraph& subgraph, std::vector<Storage> arguments,
             int restored, const Invocation* caller);

  // Does a step's worth, unless it must pause first.
  Pause Advance();
  bool done() const { return phase_ == Phase::kDone; }

  // These two once done. After a failure, the results are the restored arguments.
  const absl::Status& status() const { return status_; }
  std::vector<Storage> TakeResults() { return std::move(results_); }

 private:
  enum class Phase : uint8_t { kPrepare, kAllocate, kBegin, kRun, kLook, kDone };

  Pause Prepare();
  Pause AllocateStacks();
  Pause Begin();
  void EndIteration();
  Pause Look();
  void Finish(absl::Status status);

  void ReadScalar(const Storage& storage, graph::NodeId node, uint64_t& bytes);
  void Report();
  bool IsInsideLoop() const;
  absl::Status Stopped() const;
  absl::Status FirstFault() const;

  Stage& stage_;
  const graph::Subgraph& subgraph_;
  // A call is a loop of one iteration.
  const graph::Loop loop_;
  const Invocation* const caller_;
  const int restored_;
  const Clock::time_point start_ = Clock::now();

  Phase phase_ = Phase::kPrepare;
  std::optional<Preparation> preparation_;
  std::optional<Execution> execution_;
  std::vector<uint64_t> scalars_;
  // By parameter, between iterations.
  std::vector<Storage> inputs_;
  // A loop's restored arguments. Holding them keeps its first iteration from overwriting them.
  std::vector<Storage> originals_;
  // Of the last iteration, less what has gone to `inputs_`; and then what it reported.
  std::vector<Storage> results_;
  int64_t iterations_ = 0;

  Clock::time_point last_look_ = start_;
  bool has_reported_ = false;
  // Of the look under way.
  bool reports_ = false;
  std::vector<uint64_t> reported_;
  // The condition's value, once its read has been queued.
  std::optional<uint64_t> goes_on_;
  absl::Status status_;
};

}  // namespace tensord::runtime
