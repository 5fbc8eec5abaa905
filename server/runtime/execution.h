#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "kernels/device.h"
#include "server/runtime/engine.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

// Where a session's work runs, and who pays for it.
struct Lane {
  Engine& engine;
  std::unique_ptr<kernels::Stream> stream;
  std::shared_ptr<Account> account;
};

using Interruption = std::function<absl::Status()>;

// One run of a plan, a step at a time. A step that cannot run spoils its buffer, and with it the
// steps that read that; the others go on.
class Execution {
 public:
  // A node that failed of itself, rather than by its inputs.
  using Fault = std::pair<graph::NodeId, absl::Status>;

  // An input with no buffer counts as spoiled. `scalars` must outlive this. Once `interruption`
  // gives an error, every step fails with it.
  Execution(Lane& lane, std::shared_ptr<const Executable> executable, std::vector<Storage> inputs,
            std::span<const uint64_t> scalars, Interruption interruption);

  const plan::Plan& plan() const { return plan_; }
  bool done() const { return next_ == plan_.steps.size(); }

  void RunStep();

  // Once done: waits for the device, and returns what went wrong.
  std::vector<Fault> Finish();
  // After that, a result that has no fault among its causes.
  Storage Locate(const plan::View& view) const;

 private:
  absl::Status Run(const plan::Step& step, const Executable::Programs& programs);
  absl::Status ClearErrorSlots();
  std::shared_ptr<Buffer> FindDonor(const plan::Step& step) const;
  absl::Status Launch(const plan::Launch& launch, const kernels::Program& program,
                      kernels::Interruption interruption);
  kernels::Argument Bind(const plan::View& view) const;
  void Conclude(const plan::Step& step, bool succeeded);
  void Settle();
  bool ReadsSpoiled(const plan::Step& step) const;
  bool ReadsMissing(const plan::Step& step) const;
  void Spoil(const plan::Step& step);

  Lane& lane_;
  std::shared_ptr<const Executable> executable_;
  const plan::Plan& plan_;
  std::span<const uint64_t> scalars_;
  Interruption interruption_;
  std::vector<int64_t> offsets_;
  // By buffer.
  std::vector<Storage> storage_;
  std::vector<bool> spoiled_;

  std::shared_ptr<Buffer> error_slots_;
  // A step before `next_`, and from this one on, may have failed a check that has not been read.
  size_t settled_ = 0;
  bool checks_pending_ = false;
  size_t next_ = 0;
  std::vector<Fault> faults_;
  std::vector<kernels::Argument> arguments_;
};

}  // namespace tensord::runtime
