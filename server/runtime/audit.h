#pragma once

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "server/runtime/error_slots.h"

namespace tensord::runtime {

// The index checks of one of a batch's calls, and of every subgraph below it. A call fails as a
// whole, so none of those needs to wait for its own.
class Audit {
 public:
  explicit Audit(Queues& queues) : queues_(queues) {}
  Audit(const Audit&) = delete;
  ~Audit();

  // The same for every run of the graph. It and its plan must outlive this.
  ErrorSlots& SlotsFor(const plan::Plan& plan, const graph::Graph& graph);

  // Lets the checks that have been queued share the next wait, which leaves Settle none.
  void Request();
  // Waits for those checks.
  Pause Settle();
  // The first that is known to have failed.
  const absl::Status& status() const { return status_; }

 private:
  struct Entry {
    const plan::Plan& plan;
    const graph::Graph& graph;
    ErrorSlots slots;
  };

  absl::Status FirstFailure() const;

  Queues& queues_;
  // In the order in which they first ran.
  std::deque<Entry> entries_;
  absl::flat_hash_map<std::pair<const plan::Plan*, const graph::Graph*>, ErrorSlots*> by_plan_;
  bool reading_ = false;
  absl::Status status_;
};

}  // namespace tensord::runtime
