#include "server/graph/idioms/draft.h"

namespace tensord::graph {
namespace {

Graph GraphAround(const Subgraph& loop, DeviceId device) {
  Graph graph;
  graph.settings = loop.graph.settings;
  graph.target = {device};
  graph.op_name = loop.graph[0].op_name;
  return graph;
}

}  // namespace

Draft::Draft(const Subgraph& loop, DeviceId device)
    : loop_(loop), outer_(GraphAround(loop, device)), body_(outer_) {
  for (const Subgraph::Parameter& parameter : loop.parameters) {
    const Node& node = loop.graph[parameter.node];
    parameters_.push_back(body_.Declare(node.type, node.device));
  }
}

Values Draft::Inline(std::span<const NodeId> nodes) const {
  return graph::Inline(loop_, nodes, graph(), [&](int32_t slot) { return parameters_[slot]; });
}

}  // namespace tensord::graph
