#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

using graph::kNoNode;

std::vector<bool> FindNeeded(const graph::Graph& graph, std::span<const Result> results) {
  std::vector<bool> needed(graph.size());
  for (const Result& result : results) needed[result.node] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!needed[id]) continue;
    const std::span inputs(graph[id].inputs);
    const bool is_alias = graph[id].primitive == graph::Primitive::kAlias;
    for (const NodeId input : is_alias ? inputs.first(1) : inputs) needed[input] = true;
  }
  return needed;
}

// Lets a set hold nodes by their position.
struct ByNode {
  const std::vector<graph::Node>* nodes;

  size_t operator()(NodeId id) const { return absl::Hash<graph::Node>()((*nodes)[id]); }
  bool operator()(NodeId a, NodeId b) const { return (*nodes)[a] == (*nodes)[b]; }
};

}  // namespace

Dag Simplify(const graph::Graph& graph, std::span<const Result> results, bool optimize,
             std::vector<NodeId>& representatives) {
  const std::vector<bool> needed =
      optimize ? FindNeeded(graph, results) : std::vector<bool>(graph.size(), true);
  Dag dag;
  dag.nodes.reserve(graph.size());
  absl::flat_hash_set<NodeId, ByNode, ByNode> seen(graph.size(), ByNode{&dag.nodes},
                                                   ByNode{&dag.nodes});
  std::vector<NodeId> moved(graph.size(), kNoNode);
  representatives.assign(graph.size(), kNoNode);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id]) continue;
    if (graph[id].primitive == graph::Primitive::kAlias) {
      moved[id] = moved[graph[id].inputs[0]];
      representatives[id] = dag.origins[moved[id]];
      continue;
    }
    graph::Node& node = dag.nodes.emplace_back(graph[id]);
    node.op_name = nullptr;
    for (NodeId& input : node.inputs) input = moved[input];
    const NodeId added = dag.size() - 1;
    moved[id] = optimize ? *seen.insert(added).first : added;
    if (moved[id] == added) {
      dag.origins.push_back(id);
    } else {
      dag.nodes.pop_back();
    }
    representatives[id] = dag.origins[moved[id]];
  }
  for (const Result& result : results) dag.results.push_back({moved[result.node], result.layout});
  return dag;
}

}  // namespace tensord::plan
