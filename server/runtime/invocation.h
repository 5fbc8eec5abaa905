#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/graph/subgraph.h"
#include "server/plan/placement.h"
#include "server/runtime/audit.h"
#include "server/runtime/execution.h"
#include "server/runtime/leaper.h"
#include "server/runtime/scalar_reader.h"

namespace tensord::runtime {

// One run of a subgraph: once, or as a loop. It fails as a whole.
//
// A loop queues iteration after iteration without waiting for a device. It stops to look at the
// index checks only a few times a second, which is also when it reports. One with a condition waits
// for that, and for the checks, after each iteration.
class Invocation {
 public:
  // If it fails, the first `restored` arguments are left as they were. `caller` is the one whose
  // subgraph this one is a step of, and `outlook` that of the run that has the step.
  Invocation(Stage& stage, const graph::Subgraph& subgraph, std::vector<Storage> arguments,
             int restored, const Invocation* caller, const Outlook& outlook);

  // Does a step's worth, unless it must pause first.
  Pause Advance();
  bool done() const { return phase_ == Phase::kDone; }
  // The same for the outermost and all inside it.
  Audit& audit() const { return *audit_; }
  const Outlook& outlook() const { return outlook_; }
  bool loops() const { return subgraph_.loop.has_value(); }

  // These two once done. After a failure, the results are the restored arguments.
  const absl::Status& status() const { return status_; }
  std::vector<Storage> TakeResults() { return std::move(results_); }

 private:
  enum class Phase : uint8_t { kPrepare, kAllocate, kBegin, kLeap, kRun, kLook, kEnd, kDone };

  // One for each phase. After a pause it starts over.
  Pause Prepare();
  Pause AllocateStacks();
  Pause Begin();
  Pause Leap();
  Pause Run();
  Pause Look();
  Pause End();

  plan::Circumstances Survey() const;
  Pause StartIteration();
  void EndIteration();
  void GoOn();
  Pause Report();
  // Goes on to the end.
  Pause Stop(absl::Status status);
  std::vector<Storage> FinalState();
  void Retire(std::vector<Storage>& storages);

  bool Changes(size_t slot) const { return subgraph_.parameters[slot].next != graph::kNoNode; }
  bool IsInsideLoop() const;
  absl::Status Stopped() const;

  Stage& stage_;
  const graph::Subgraph& subgraph_;
  const Outlook& outlook_;
  // A call is a loop of one iteration.
  const graph::Loop loop_;
  const Invocation* const caller_;
  const int restored_;
  const Clock::time_point start_ = Clock::now();
  const std::shared_ptr<Audit> audit_;

  Phase phase_ = Phase::kPrepare;
  std::optional<plan::Circumstances> circumstances_;
  std::optional<Preparation> preparation_;
  // The stage holds it.
  const Executable* executable_ = nullptr;
  std::optional<Execution> execution_;
  std::optional<Leaper> leaper_;
  std::vector<uint64_t> scalars_;
  // By parameter, between iterations.
  std::vector<Storage> inputs_;
  // The restored arguments. Holding them keeps a loop's first iteration from overwriting them. A
  // call leaves them to its execution, once that starts.
  std::vector<Storage> originals_;
  // Of the last iteration, less what has gone to `inputs_`; and then what it reported.
  std::vector<Storage> results_;
  int64_t iterations_ = 0;
  // How many the queues had when the iteration began.
  int64_t legs_ = 0;

  Clock::time_point last_look_ = start_;
  int64_t reported_iterations_ = 0;
  ScalarReader reader_{stage_.queues};
  absl::Status status_;
};

}  // namespace tensord::runtime
