#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/core.h"
#include "tensord/batch.h"

namespace tensord::client {

// One use of a hand-built batch, with handles of its own.
class BatchRun {
 public:
  BatchRun(Core& core, const Batch& batch);

  // Call one of these, once.
  BatchResult Run(const WaitOptions& options);
  Plan Explain(const WaitOptions& options);
  Program Define(const std::vector<Batch::Ref>& results, std::string_view name);

 private:
  uint64_t HandleOf(Batch::Ref value) const;
  // A name that the daemon does not have is left for it to refuse.
  std::string Resolve(const std::string& device) const;

  void Write(v1::Batch& message);
  void WriteOp(const Batch::Op& op, v1::Batch& message);
  void ApplyDefaultDType(const Batch::Op& op, const std::string& device, v1::Batch& message);
  BatchResult Collect(const v1::BatchResult& answer, const Frontier& batches, Deadline deadline,
                      const Progress& progress);

  Core& core_;
  const Batch& batch_;
  const uint32_t stream_;
  const uint64_t first_handle_;
  // The tensors and programs that it names.
  Recorder::Operands named_;
  bool in_program_ = false;
  // By slot, where it is known.
  std::vector<std::string> devices_;
  // By slot, the values that outlast the batch.
  std::map<size_t, std::shared_ptr<Value>> made_;
};

}  // namespace tensord::client
