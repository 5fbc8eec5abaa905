#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/runtime/batch.h"
#include "server/runtime/execution.h"
#include "server/runtime/lowering.h"
#include "server/runtime/merged_call.h"
#include "server/runtime/verdicts.h"

namespace tensord::runtime {

// The ends of the session's batches that came before one.
struct Predecessors {
  // The last two of its own stream.
  kernels::Fence last;
  kernels::Fence before_last;
  // The last of each stream that is busy.
  std::vector<kernels::Fence> all;
};

// One batch, from its plan to the cells that it fills. It has been renamed to `scope`. The
// arguments must outlive this.
class BatchRun {
 public:
  BatchRun(Batch& batch, Scope& scope, Lanes& lanes, const Setting& setting,
           Predecessors predecessors, Audience audience);

  Pause Advance(Task::Turn turn);
  // Until then it has only waited.
  bool has_begun() const { return planning_since_ != Clock::time_point(); }
  // It has made its last call to the lanes' streams, and only waits.
  bool in_flight() const { return reading_ && lowering_.is_last() && queues_.all_submitted(); }
  // Once it has finished.
  BatchResult TakeResult() { return std::move(result_); }

 private:
  Pause RunSegment(Task::Turn turn);
  void Plan();
  Pause StoreInputs();
  void Start();
  void NoteWait(Clock::duration planning);
  absl::StatusOr<Storage> Store(Batch::Input& input, graph::DeviceId device);
  Pause RunSteps();
  Tensor ResultTensor(const Lowering::Stored& value) const;
  void ReadOutputs();
  void ReadSize();
  Verdicts Judge();
  Entry EntryOf(const Lowering::Stored& value, const Verdicts& verdicts) const;
  void CrossBarrier(const Verdicts& verdicts);
  void JoinLine(const Lowering::Mergeable& call);
  void ReferToDownload(size_t output);
  void Conclude(const Verdicts& verdicts);

  Batch& batch_;
  Scope& scope_;
  Lanes& lanes_;
  const Setting setting_;
  const int64_t inline_bytes_;
  const bool small_;
  // Of its stream's earlier batches: what must have finished before it starts, and before it ends.
  const kernels::Fence start_after_;
  const kernels::Fence end_after_;
  const Clock::time_point arrival_ = Clock::now();
  // Planning and compiling, which do not count as time in the queue.
  Clock::time_point planning_since_;
  std::optional<Clock::duration> planning_;

  Stage stage_;
  Queues& queues_ = stage_.queues;
  const StopCheck& interruption_ = stage_.audience.interruption;
  Carryover carryover_;
  Failures failures_;

  // Between two segments.
  std::optional<MergedCall> merged_call_;

  // Of the segment under way. Each is made when the one before is finished.
  Lowering lowering_;
  std::optional<Preparation> preparation_;
  std::vector<Storage> inputs_;
  std::optional<ErrorSlots> error_slots_;
  std::optional<Execution> execution_;
  std::vector<Execution::Fault> input_faults_;
  bool started_ = false;
  bool reading_ = false;
  BatchResult result_;
};

}  // namespace tensord::runtime
