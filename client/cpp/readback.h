#pragma once

#include <memory>
#include <span>
#include <vector>

#include "client/cpp/core.h"

namespace tensord::client {

// A wait for some tensors, in two halves that may run on different threads. The constructor sends
// what is recorded; then one call of one method waits for it.
class Readback {
 public:
  enum class Want { kStatus, kElements };
  enum class Waiter { kCaller, kWorker };

  Readback(Core& core, std::vector<Tensor> tensors, Want want, Waiter waiter,
           const WaitOptions& options);

  void Check();
  std::vector<Array> Collect();
  // For one tensor.
  void CopyTo(std::span<std::byte> to);

 private:
  // One for each tensor.
  std::vector<const v1::Output*> Wait();

  Core& core_;
  std::vector<Tensor> tensors_;
  Deadline deadline_;
  Progress progress_;
  // Several only where the tensors are more than one batch may ask for.
  std::vector<std::shared_ptr<Exchange>> exchanges_;
  // Stands in for the answer where there was no need to ask.
  v1::Output unasked_;
};

}  // namespace tensord::client
