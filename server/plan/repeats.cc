// A cheap op on one input, such as a widening cast or a scaling, costs each of its readers less
// than loading its stored result would.
#include <algorithm>
#include <utility>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;

bool IsCheap(ir::ScalarOp op) { return !ir::IsLengthy(op) && op != ir::ScalarOp::kCheckIndex; }

// By node: it is such an op, it is stored, and only elementwise ops and reductions read it.
std::vector<bool> FindCheapMaps(const Dag& dag, const Fusion& fusion) {
  std::vector<bool> is_updated(dag.size());
  for (const Node& node : dag.nodes) {
    if (IsUpdate(node.primitive)) is_updated[dag.storage[node.inputs[0]]] = true;
  }
  const auto reads_one_input = [&](const Node& node) {
    const auto varies = [&](NodeId id) { return dag.nodes[id].primitive != Primitive::kConstant; };
    const auto source = std::ranges::find_if(node.inputs, varies);
    // A later read would keep an update from writing in place.
    return source != node.inputs.end() && dag.nodes[*source].primitive == Primitive::kInput &&
           !is_updated[*source] && dag.nodes[*source].type.bytes() <= node.type.bytes() &&
           std::ranges::all_of(node.inputs,
                               [&](NodeId id) { return id == *source || !varies(id); });
  };
  std::vector<bool> found(dag.size());
  for (NodeId id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    if (node.primitive == Primitive::kMap) {
      found[id] = fusion.placements[id].stored && IsCheap(node.op) && reads_one_input(node);
    } else if (node.primitive != Primitive::kReduce) {
      for (const NodeId input : node.inputs) found[input] = false;
    }
  }
  for (const Result& result : dag.results) found[result.node] = false;
  return found;
}

struct Repeated {
  Dag dag;
  std::vector<ir::Strides> strides;
  // Each copy, and the node that it repeats.
  std::vector<std::pair<NodeId, NodeId>> copies;
};

// Gives every kernel that reads a chosen node a copy of it.
Repeated Repeat(const Dag& dag, std::span<const ir::Strides> strides, const Fusion& fusion,
                const std::vector<bool>& chosen) {
  Repeated repeated;
  std::vector<NodeId> moved(dag.size());
  const auto append = [&](NodeId id) {
    moved[id] = repeated.dag.size();
    Node& copy = repeated.dag.nodes.emplace_back(dag.nodes[id]);
    for (NodeId& input : copy.inputs) input = moved[input];
    repeated.dag.origins.push_back(dag.origins[id]);
    repeated.dag.storage.push_back(moved[dag.storage[id]]);
    repeated.strides.push_back(strides[id]);
  };
  // For each chosen node, the kernel that its latest copy is for.
  std::vector<int32_t> served(dag.size(), Fusion::kNoGroup);
  for (NodeId id = 0; id < dag.size(); ++id) {
    const int32_t group = fusion.placements[id].group;
    for (const NodeId input : dag.nodes[id].inputs) {
      if (!chosen[input] || std::exchange(served[input], group) == group) continue;
      append(input);
      repeated.copies.emplace_back(moved[input], input);
    }
    if (!chosen[id]) append(id);
  }
  repeated.dag.results = dag.results;
  for (Result& result : repeated.dag.results) result.node = moved[result.node];
  return repeated;
}

}  // namespace

void RepeatCheapMaps(Dag& dag, std::vector<ir::Strides>& strides, Fusion& fusion,
                     std::span<const graph::DeviceTraits> devices) {
  constexpr int kAttempts = 2;
  std::vector<bool> chosen = FindCheapMaps(dag, fusion);
  for (int attempt = 0; attempt < kAttempts && std::ranges::count(chosen, true) > 0; ++attempt) {
    Repeated repeated = Repeat(dag, strides, fusion, chosen);
    Fusion fused = Fuse(repeated.dag, repeated.strides, devices, true);
    // A copy that is stored after all gains nothing, and its failure would be blamed on the others.
    bool all_fused = true;
    for (const auto& [copy, original] : repeated.copies) {
      if (fused.placements[copy].stored) chosen[original] = all_fused = false;
    }
    if (!all_fused) continue;
    dag = std::move(repeated.dag);
    strides = std::move(repeated.strides);
    fusion = std::move(fused);
    return;
  }
}

}  // namespace tensord::plan
