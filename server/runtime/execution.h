#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/runtime/error_slots.h"
#include "server/runtime/executable.h"
#include "server/runtime/stage.h"
#include "server/runtime/step_run.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

class Invocation;

// One run of a plan, a step at a time. A step that cannot run spoils its buffer, and with it the
// steps that read that; the others go on.
class Execution {
 public:
  // A node that failed of itself, rather than by its inputs.
  using Fault = std::pair<graph::NodeId, absl::Status>;

  // The plan is that of `graph`. All must outlive this. With a `caller`, it leaves the index checks
  // to that one's audit.
  Execution(Stage& stage, const Executable& executable, const graph::Graph& graph,
            ErrorSlots& error_slots, const Invocation* caller = nullptr);
  ~Execution();

  // An input with no buffer counts as spoiled. The first
  // `guarded` inputs stay whole until nothing can fail any more. Once done, it may start again.
  void Start(std::vector<Storage> inputs, std::span<const uint64_t> scalars, int guarded = 0);

  bool done() const { return next_ == plan_.steps.size(); }
  // Runs the next step, or one inside it, unless it must pause first.
  Pause RunStep();
  // The node of that step.
  graph::NodeId node() const { return plan_.steps[next_].node; }

  // Whether it has asked a device to write anything.
  bool launched() const { return called_ || step_run_.launched(); }

  // Once done: where a result is, if it is anywhere.
  Storage Locate(const plan::View& view) const { return bindings_.Locate(view); }
  // Once done: waits for the devices, and for any reads that were queued.
  Pause Finish();
  // What is known to have gone wrong.
  const std::vector<Fault>& faults() const { return faults_; }

  // For a caller that goes on while the devices are still busy. Once done, it takes the results;
  // and at the very end, or after a fault, the guarded inputs, if those are still whole.
  std::vector<Storage> TakeResults();
  std::optional<std::vector<Storage>> Abandon();

 private:
  Pause AdvanceStep(const plan::Step& step);
  Pause StartCall(const plan::Step& step);
  Pause AdvanceCall(const plan::Step& step);
  void FailCall(const plan::Step& step, std::vector<Storage> restored);
  Pause TryToCommit(const plan::Step& step);
  bool CannotFail(size_t position, std::vector<BlockPtr>& held);
  std::shared_ptr<Buffer> FindDonor(const plan::Step& step, int guarded);
  void Conclude(const plan::Step& step, const absl::Status& status);
  void Skip(const plan::Step& step);
  void Free(plan::BufferId buffer);
  void Expect(plan::BufferId buffer, int32_t step);
  void MoveOn(const plan::Step& step);
  Pause Settle();
  void Judge(const plan::Step& step);
  bool ReadsSpoiled(const plan::Step& step) const;
  bool ReadsMissing(const plan::Step& step) const;
  void Spoil(const plan::Step& step);

  Stage& stage_;
  Queues& queues_;
  const Executable& executable_;
  const plan::Plan& plan_;
  const graph::Graph& graph_;
  const Invocation* const caller_;
  const Outlook outlook_;
  Bindings bindings_;
  std::vector<Storage>& storage_ = bindings_.storage;
  // By buffer.
  std::vector<bool> spoiled_;

  size_t next_ = 0;
  StepRun step_run_;
  std::unique_ptr<Invocation> invocation_;
  bool called_ = false;

  int guarded_ = 0;
  // The guard has been lifted, and there is no way back.
  bool committed_ = false;
  // Since then: what the remaining steps read, which must not be spilled.
  std::vector<BlockPtr> held_;
  // Every step from the one under way up to this may be followed by a failure.
  size_t fallible_until_ = 0;

  ErrorSlots& error_slots_;
  // A step before `next_`, and from this one on, may have failed a check that has not been read.
  size_t settled_ = 0;
  bool reading_checks_ = false;
  std::vector<Fault> faults_;
};

}  // namespace tensord::runtime
