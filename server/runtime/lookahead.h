#pragma once

#include <cstddef>
#include <vector>

#include "server/plan/plan.h"
#include "server/runtime/queue.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

using plan::kLargeBufferDivisor;

// What the steps after one will need on its accelerator.
class Lookahead {
 public:
  // `storage` is by buffer. All must outlive this.
  Lookahead(const plan::Plan& plan, const std::vector<Storage>& storage, const Outlook& outlook)
      : plan_(plan), storage_(storage), outlook_(outlook) {}

  // Queues the small tensors that the host has made for the steps from this one on, so that they
  // cross the bus together.
  void GatherSmall(size_t position, Queue& queue) const;
  // Starts to load spilled operands of the steps after this one, and to make room for their
  // outputs.
  void Prefetch(size_t position, Queue& queue);

 private:
  bool SharesDevice(size_t position, size_t later) const;

  const plan::Plan& plan_;
  const std::vector<Storage>& storage_;
  const Outlook& outlook_;
  // So many calls of Prefetch do nothing, after a search for victims that found none.
  size_t resting_ = 0;
};

}  // namespace tensord::runtime
