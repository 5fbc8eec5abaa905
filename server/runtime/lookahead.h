#pragma once

#include <cstddef>

#include "server/plan/plan.h"
#include "server/runtime/bindings.h"
#include "server/runtime/queue.h"

namespace tensord::runtime {

using plan::kLargeBufferDivisor;

// What the steps after one will need on its accelerator.
class Lookahead {
 public:
  // All must outlive this.
  Lookahead(const plan::Plan& plan, const Bindings& bindings, const Outlook& outlook)
      : plan_(plan), bindings_(bindings), outlook_(outlook) {}

  // Queues the small tensors that the host has made for the steps from this one on, so that they
  // cross the bus together.
  void GatherSmall(size_t position, Queue& queue) const;
  // Starts to load spilled operands of the steps after this one, and to make room for their
  // outputs.
  void Prefetch(size_t position, Queue& queue);

 private:
  bool SharesDevice(size_t position, size_t later) const;
  bool TouchesLittle(const plan::Step& step, plan::BufferId id, const BufferPool& pool) const;

  const plan::Plan& plan_;
  const Bindings& bindings_;
  const Outlook& outlook_;
  // So many calls of Prefetch do nothing, after a search for victims that found none.
  size_t resting_ = 0;
};

}  // namespace tensord::runtime
