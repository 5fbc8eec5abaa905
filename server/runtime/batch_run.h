#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/runtime/batch.h"
#include "server/runtime/execution.h"
#include "server/runtime/lowering.h"

namespace tensord::runtime {

// One batch, from its plan to its effect on a session's handles. Its arguments must outlive it, and
// nothing else may touch the handles meanwhile.
class BatchRun {
 public:
  BatchRun(const Batch& batch, HandleTable& handles, Lane& lane)
      : batch_(batch), handles_(handles), lane_(lane) {}

  // Plans the batch and lets go of the handles that it releases. On an error nothing has changed.
  absl::Status Start(Interruption interruption);
  // After Start. The caller runs its steps.
  Execution& execution() { return *execution_; }
  // Once the execution is done: defines the batch's handles and reads its outputs.
  BatchResult Finish();

 private:
  std::vector<Storage> TakeInputs();
  Tensor ResultTensor(const Binding& binding, size_t result) const;
  void ReadOutputs(BatchResult& result);

  const Batch& batch_;
  HandleTable& handles_;
  Lane& lane_;
  Lowering lowering_;
  std::optional<Execution> execution_;
  std::vector<Execution::Fault> input_faults_;
};

}  // namespace tensord::runtime
