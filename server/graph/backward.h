#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "server/graph/graph.h"

namespace tensord::graph {

// The inputs that a node's gradient may go to.
inline std::span<const NodeId> GradientSources(const Node& node) {
  return std::span(node.inputs).subspan(node.primitive == Primitive::kAlias ? 1 : 0);
}

// One walk from the end of a graph back to some variables, which carries gradients along.
class Backward {
 public:
  // The gradients for a call's results, by index, where they have any.
  using Seeds = absl::btree_map<int32_t, Value>;

  // No variable is computed from another. Nodes that are added from now on take no part.
  Backward(Graph& graph, std::span<const Value> variables);

  bool DependsOnVariables(Value x) const;
  // Whether a gradient for x is of any use.
  bool Wants(Value x) const { return IsInexact(x.dtype()) && DependsOnVariables(x); }

  // Adds to the gradient for x, if it wants one. Sums over the axes that x was broadcast along, and
  // casts.
  void Add(Value x, Value gradient);
  // Removes the gradient that x has so far, so that a rule can add to a part of it in place.
  std::optional<Value> TakeIfAny(Value x);
  // The same, with zeros for none.
  Value Take(Value x);

  // Leaves gradients with the variables alone.
  void Run();

 private:
  void Visit(Value x);

  Graph& graph_;
  NodeId first_;
  // These three are by node, from `first_` on.
  std::vector<bool> is_variable_;
  std::vector<bool> depends_;
  std::vector<NodeId> gradients_;
  absl::flat_hash_map<NodeId, Seeds> seeds_;
};

// Each passes the gradient for a node on to its inputs.
void PullBack(Backward& backward, Value x, Value gradient);
void PullBackCall(Backward& backward, Value call, const Backward::Seeds& seeds);

[[noreturn]] void RejectGradient();

}  // namespace tensord::graph
