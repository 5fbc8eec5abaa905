// Storing a widened input for several kernels moves more bytes than widening it in each.
#include <algorithm>
#include <utility>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;

// By node: it is such a stored cast, and only elementwise ops and reductions read it.
std::vector<bool> FindWidenings(const Dag& dag, const Fusion& fusion) {
  std::vector<bool> is_updated(dag.size());
  for (const Node& node : dag.nodes) {
    if (IsUpdate(node.primitive)) is_updated[dag.storage[node.inputs[0]]] = true;
  }
  std::vector<bool> found(dag.size());
  for (NodeId id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    if (node.primitive != Primitive::kMap && node.primitive != Primitive::kReduce) {
      for (const NodeId input : node.inputs) found[input] = false;
    } else if (node.primitive == Primitive::kMap && node.op == ir::ScalarOp::kCast) {
      const Node& source = dag.nodes[node.inputs[0]];
      // A later read would keep an update from writing in place.
      found[id] = fusion.placements[id].stored && source.primitive == Primitive::kInput &&
                  !is_updated[node.inputs[0]] && source.type.bytes() < node.type.bytes();
    }
  }
  for (const Result& result : dag.results) found[result.node] = false;
  return found;
}

}  // namespace

void RepeatWidenings(Dag& dag, std::vector<ir::Strides>& strides, Fusion& fusion,
                     std::span<const graph::DeviceTraits> devices) {
  const std::vector<bool> is_widening = FindWidenings(dag, fusion);
  if (std::ranges::count(is_widening, true) == 0) return;

  Dag repeated;
  std::vector<ir::Strides> repeated_strides;
  std::vector<NodeId> moved(dag.size());
  std::vector<NodeId> copies;
  const auto append = [&](NodeId id) {
    moved[id] = repeated.size();
    for (NodeId& input : repeated.nodes.emplace_back(dag.nodes[id]).inputs) input = moved[input];
    repeated.origins.push_back(dag.origins[id]);
    repeated.storage.push_back(moved[dag.storage[id]]);
    repeated_strides.push_back(strides[id]);
  };
  // For each widening, the kernel that its latest copy is for.
  std::vector<int32_t> served(dag.size(), Fusion::kNoGroup);
  for (NodeId id = 0; id < dag.size(); ++id) {
    const int32_t group = fusion.placements[id].group;
    for (const NodeId input : dag.nodes[id].inputs) {
      if (!is_widening[input] || std::exchange(served[input], group) == group) continue;
      append(input);
      copies.push_back(moved[input]);
    }
    if (!is_widening[id]) append(id);
  }
  repeated.results = dag.results;
  for (Result& result : repeated.results) result.node = moved[result.node];

  // A copy that is stored after all gains nothing, and its failure would be blamed on the others.
  Fusion fused = Fuse(repeated, repeated_strides, devices, true);
  if (std::ranges::any_of(copies, [&](NodeId id) { return fused.placements[id].stored; })) return;
  dag = std::move(repeated);
  strides = std::move(repeated_strides);
  fusion = std::move(fused);
}

}  // namespace tensord::plan
