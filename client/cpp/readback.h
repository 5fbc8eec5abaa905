#pragma once

#include <memory>
#include <span>
#include <vector>

#include "client/cpp/core.h"

namespace tensord::client {

// A wait for some tensors, in two halves that may run on different threads. The constructor sends
// what is recorded; then one call of one method waits for it. Each tensor is asked for on the
// stream that makes it, so that the wait takes in no other stream's work.
class Readback {
 public:
  using Want = Recorder::Want;
  enum class Waiter { kCaller, kWorker };

  Readback(Core& core, std::vector<Tensor> tensors, Want want, Waiter waiter,
           const WaitOptions& options);

  void Check();
  std::vector<Array> Collect();
  // For one tensor.
  void CopyTo(std::span<std::byte> to);

 private:
  // The tensors of one stream.
  struct Group {
    std::vector<size_t> positions;
    Recorder::Receipt receipt;
  };

  // One for each tensor; null where no batch asked for it. Every side is known afterwards.
  std::vector<const v1::Output*> Wait();
  void Read(size_t position, const v1::Output* output, std::span<std::byte> to);

  Core& core_;
  Want want_;
  std::vector<Tensor> tensors_;
  Deadline deadline_;
  Progress progress_;
  OnLoop on_loop_;
  std::vector<Group> groups_;
};

}  // namespace tensord::client
