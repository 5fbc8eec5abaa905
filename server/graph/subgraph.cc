#include "server/graph/subgraph.h"

#include <algorithm>
#include <utility>

#include "server/graph/idioms/idiom.h"
#include "server/graph/views.h"

namespace tensord::graph {
namespace {

// However few nodes a subgraph has, it takes the memory of about so many.
constexpr int64_t kSubgraphCost = 64;

Window RowWindow(Value x, Value iteration) {
  Window window = {Values(x.rank(), Constant(x.graph(), int64_t{0}, ir::DType::kInt64)),
                   WithSide(x.shape(), 0, 1), ir::Dims(x.rank(), 1)};
  window.starts[0] = iteration;
  return window;
}

Value StartBelow(const Graph& outer, Subgraph& subgraph) {
  Graph& graph = subgraph.graph;
  graph.settings = outer.settings;
  graph.target = outer.target;
  graph.op_name = outer.op_name;
  graph.spent = outer.spent + kSubgraphCost;
  subgraph.iteration = graph.AddVariable();
  return graph.Add(
      {.primitive = Primitive::kConstant, .slot = subgraph.iteration, .type = {ir::DType::kInt64}});
}

ir::Dims PassedOn(const Subgraph& subgraph) {
  const Graph& graph = subgraph.graph;
  // By node: the bytes of the largest result that is a view of it.
  std::vector<int64_t> shown(graph.size(), -1);
  for (const NodeId id : subgraph.results) shown[id] = graph[id].type.bytes();
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!IsView(graph[id].primitive) && graph[id].primitive != Primitive::kAlias) continue;
    int64_t& behind = shown[graph[id].inputs[0]];
    behind = std::max(behind, shown[id]);
  }
  const bool may_not_run = subgraph.loop && (subgraph.loop->count == 0 || subgraph.loop->condition);
  ir::Dims positions;
  int64_t position = 0;
  for (const auto& [node, next, is_stack] : subgraph.parameters) {
    if (is_stack) continue;
    // The planner copies a smaller part.
    const bool returned = 2 * shown[node] >= graph[node].type.bytes();
    if (returned || (may_not_run && next != kNoNode)) positions.push_back(position);
    ++position;
  }
  return positions;
}

}  // namespace

Body::Body(Graph& outer)
    : outer_(outer), spent_before_(outer.spent), iteration_(StartBelow(outer, *subgraph_)) {}

Body::~Body() { outer_.spent = std::max(outer_.spent, graph().spent); }

Value Body::Import(Value argument) {
  arguments_.push_back(argument);
  return Declare(argument.type(), argument.node().device);
}

Values Body::Import(std::span<const Value> arguments) {
  Values parameters;
  for (const Value argument : arguments) parameters.push_back(Import(argument));
  return parameters;
}

Value Body::Declare(const ir::TensorType& type, DeviceId device, bool is_stack) {
  CheckShape(type.shape);
  const Detour detour(graph(), {device});
  const Value parameter =
      Input(graph(), subgraph_->parameters.size(), type, ir::DenseStrides(type.shape));
  subgraph_->parameters.push_back({.node = parameter.id(), .is_stack = is_stack});
  return parameter;
}

void Body::Feed(Value parameter, Value next) {
  subgraph_->parameters[parameter.node().slot].next = Storable(next).id();
}

void Body::Stack(Value row, int64_t count) {
  const Detour detour(row);
  const Value stack =
      Declare({row.dtype(), Splice(row.shape(), 0, 0, {count})}, row.node().device, true);
  Feed(stack, Update(stack, row, RowWindow(stack, iteration_)));
}

Value Body::RowOf(Value x) const {
  const Detour detour(x);
  return Reshape(Slice(x, RowWindow(x, iteration_)), Splice(x.shape(), 0, 1, {}));
}

void Body::Report(Value scalar) { subgraph_->reported.push_back(Storable(scalar).id()); }

std::shared_ptr<const Subgraph> Body::Finish(std::span<const Value> results) {
  for (const Value result : results) subgraph_->results.push_back(Storable(result).id());
  subgraph_->passed_on = PassedOn(*subgraph_);
  subgraph_->has_loop = subgraph_->loop || HasLoop(graph());
  subgraph_->structure = graph().Structure();
  subgraph_->bytes = (graph().spent - spent_before_) * int64_t{sizeof(Node)};
  return subgraph_;
}

std::shared_ptr<const Subgraph> Body::Finish(const Loop& loop) {
  subgraph_->loop = loop;
  Values results;
  for (const Subgraph::Parameter& parameter : subgraph_->parameters) {
    if (parameter.next != kNoNode) results.emplace_back(graph(), parameter.next);
  }
  Finish(results);
  subgraph_->idiom = FindIdiom(*subgraph_);
  if (subgraph_->idiom != nullptr) subgraph_->bytes += subgraph_->idiom->probe->bytes;
  return subgraph_;
}

Values Body::Repeat(const Loop& loop) { return Invoke(outer_, Finish(loop), arguments_); }

Values Invoke(Graph& graph, std::shared_ptr<const Subgraph> subgraph,
              std::span<const Value> arguments) {
  const Subgraph& callee = *subgraph;
  Node node = {.primitive = Primitive::kCall,
               .slot = graph.AddSubgraph(std::move(subgraph)),
               .type = {ir::DType::kBool, {0}},
               .dims = Splice(callee.passed_on, 0, 0, {0})};
  for (const Value argument : arguments) node.inputs.push_back(Storable(argument).id());
  const Value call = graph.Add(std::move(node));
  Values results;
  for (const NodeId id : callee.results) {
    results.push_back(
        ResultOf(call, std::ssize(results), callee.graph[id].type, callee.graph[id].device));
  }
  return results;
}

Value ResultOf(Value call, int32_t index, const ir::TensorType& type, DeviceId device) {
  const Detour detour(call.graph(), {device});
  return call.graph().Add(
      {.primitive = Primitive::kResult, .slot = index, .type = type, .inputs = {call.id()}});
}

bool HasLoop(const Graph& graph, NodeId first) {
  for (NodeId id = first; id < graph.size(); ++id) {
    if (graph[id].primitive == Primitive::kCall && graph.subgraph(graph[id].slot)->has_loop)
      return true;
  }
  return false;
}

std::vector<bool> NeededFor(const Graph& graph, std::span<const NodeId> wanted) {
  std::vector<bool> needed(graph.size());
  for (const NodeId id : wanted) needed[id] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const NodeId input : graph[id].inputs) needed[input] = true;
  }
  return needed;
}

Value Transplant(Node node, const Graph& from, Graph& graph) {
  if (node.primitive == Primitive::kCall) node.slot = graph.AddSubgraph(from.subgraph(node.slot));
  if (node.primitive == Primitive::kConstant) {
    node.slot = graph.AddScalar(node.type.dtype, from.scalars()[node.slot]);
  }
  if (node.primitive == Primitive::kCall || node.primitive == Primitive::kConcat) {
    graph.spent += std::ssize(node.inputs);
  }
  const Detour detour(graph, {node.device});
  const char* const op_name = node.op_name;
  const Value copy = graph.Add(std::move(node));
  graph[copy.id()].op_name = op_name;
  return copy;
}

Values Inline(const Subgraph& subgraph, std::span<const NodeId> wanted, Graph& graph,
              absl::FunctionRef<Value(int32_t slot)> argument, std::optional<Value> iteration) {
  const Graph& from = subgraph.graph;
  const std::vector<bool> needed = NeededFor(from, wanted);
  std::vector<NodeId> copies(from.size(), kNoNode);
  for (NodeId id = 0; id < from.size(); ++id) {
    if (!needed[id]) continue;
    Node node = from[id];
    if (node.primitive == Primitive::kInput) {
      copies[id] = Storable(argument(node.slot)).id();
      continue;
    }
    const bool counts = node.primitive == Primitive::kConstant && node.slot == subgraph.iteration;
    for (NodeId& input : node.inputs) input = copies[input];
    copies[id] = Transplant(std::move(node), from, graph).id();
    if (counts && iteration) graph[copies[id]].slot = iteration->node().slot;
  }
  graph.CheckRoom();

  Values values;
  for (const NodeId id : wanted) values.emplace_back(graph, copies[id]);
  return values;
}

}  // namespace tensord::graph
