#pragma once

#include <memory>
#include <span>

#include "server/graph/subgraph.h"

namespace tensord::graph {

// A subgraph under construction that takes the parameters of a loop, its stacks too, and runs once.
class Draft {
 public:
  Draft(const Subgraph& loop, DeviceId device);

  Graph& graph() const { return body_.graph(); }
  // Nodes of the loop, as they are in the iteration that would run next.
  Values Inline(std::span<const NodeId> nodes) const;
  std::shared_ptr<const Subgraph> Finish(const Values& results) { return body_.Finish(results); }

 private:
  const Subgraph& loop_;
  Graph outer_;
  Body body_;
  Values parameters_;
};

}  // namespace tensord::graph
