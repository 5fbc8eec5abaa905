#pragma once

#include <cstdint>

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

 private:
  uint64_t HandleOf(Batch::Ref value) const;
  void Write(v1::Batch& message) const;

  Core& core_;
  const Batch& batch_;
  uint64_t first_handle_ = 0;
};

}  // namespace tensord::client
