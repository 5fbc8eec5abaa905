#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/graph/graph.h"
#include "server/runtime/queues.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

// Brings the scalars that steer a loop to the host.
class ScalarReader {
 public:
  explicit ScalarReader(Queues& queues) : queues_(queues) {}

  // The scalars are the values of these nodes. It also waits for all that has been queued. After a
  // pause, call it again.
  Pause Read(std::span<const Storage> scalars, const graph::Graph& graph,
             std::span<const graph::NodeId> nodes);
  bool is_reading() const { return is_reading_; }
  // Their bytes, once it has finished.
  std::span<const uint64_t> values() const { return values_; }

 private:
  Queues& queues_;
  std::vector<uint64_t> values_;
  bool is_reading_ = false;
};

}  // namespace tensord::runtime
