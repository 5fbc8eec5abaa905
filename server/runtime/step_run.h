#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "server/runtime/bindings.h"
#include "server/runtime/error_slots.h"
#include "server/runtime/lookahead.h"
#include "server/runtime/provision.h"
#include "server/runtime/stage.h"

namespace tensord::runtime {

// Runs a plan's kernels and transfers, one step at a time, and binds their outputs. A step that its
// accelerator cannot take goes to the host.
class StepRun {
 public:
  // All must outlive this.
  StepRun(Stage& stage, const Executable& executable, const graph::Graph& graph, Bindings& bindings,
          ErrorSlots& error_slots, const Outlook& outlook);

  // For a new run of the plan, once its inputs are bound.
  void Rewind();

  // `donor` is the buffer that the step overwrites, if any. One that is `committed` ignores the
  // batch's interruption.
  void Start(size_t position, std::shared_ptr<Buffer> donor, bool committed);
  bool under_way() const { return step_ != nullptr; }
  // Once it gives no pause, the step has been queued or has failed. After a pause, a step that is
  // no longer under way must be started anew.
  Pause Advance();
  // A step and its companions as one launch. False if anything stands in the way: the steps then
  // run singly, and each meets its own fate.
  bool RunTogether(size_t position);
  const absl::Status& status() const { return status_; }

  // Whether it has asked a device to write anything.
  bool launched() const { return launched_; }
  bool was_refused() const { return refused_; }

 private:
  // Where a buffer's bytes are for this launch.
  struct Location {
    kernels::Memory* memory = nullptr;
    // In elements: where the memory starts in the buffer.
    int64_t start = 0;
  };

  bool is_automatic() const { return machine_.traits()[step_->device].is_automatic; }
  absl::Status Stopped() const;
  void Aim(bool on_host);
  void Requisition();
  void NeedReads(const plan::Step& step);
  void NarrowNeeds();
  Pause Attempt();
  void LookAhead();
  bool FallBack();
  absl::Status Launch();
  Pause Transfer();
  Pause Resume();
  bool ShareOrigin();
  void SeatNeeds();
  // Its operands are added to `arguments_`, which must have the capacity if others are there.
  kernels::LaunchArgs Bind(const plan::Launch& launch, const Executable::Kernel& kernel,
                           kernels::Interruption interruption);
  kernels::Argument ArgumentFor(const plan::View& view) const;
  void Deliver(const plan::Step& step, Provision::Fresh* fresh);
  void End();

  Stage& stage_;
  Machine& machine_ = stage_.lanes.machine();
  const Executable& executable_;
  const plan::Plan& plan_ = executable_.plan;
  const graph::Graph& graph_;
  Bindings& bindings_;
  ErrorSlots& error_slots_;
  Provision provision_;
  Lookahead lookahead_;

  bool launched_ = false;
  bool refused_ = false;
  // Memory has been short in this run.
  bool pressed_ = false;
  // No step has run on the host since small tensors last crossed.
  bool gathered_ = false;

  // The rest are of the step under way.
  const plan::Step* step_ = nullptr;
  size_t position_ = 0;
  std::shared_ptr<Buffer> donor_;
  bool committed_ = false;
  Queue* queue_ = nullptr;
  const Executable::Kernels* kernels_ = nullptr;
  bool requisitioned_ = false;
  bool supplied_ = false;
  bool looked_ahead_ = false;
  // Its whole buffers do not fit together, so it takes of each only what it touches.
  bool frugal_ = false;
  // It has been launched, and an excerpt that it wrote is on its way to the host.
  bool writing_back_ = false;
  // The bytes that its transfer has queued, once that has started.
  std::optional<int64_t> transferred_;
  std::vector<std::byte> relay_;
  // Why its accelerator could not take it, and its kernels for the host.
  absl::Status detour_;
  Executable::Kernels host_kernels_;
  absl::Status status_;

  // By buffer, and which buffer each of the provision's first needs is.
  std::vector<Location> locations_;
  std::vector<plan::BufferId> needed_;
  kernels::Memory* scratch_ = nullptr;
  kernels::Memory* checks_ = nullptr;
  std::vector<kernels::Argument> arguments_;
};

}  // namespace tensord::runtime
