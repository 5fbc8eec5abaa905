#include "server/runtime/replace.h"

#include <algorithm>
#include <utility>

#include "server/graph/compute.h"
#include "server/graph/error.h"
#include "server/graph/locate.h"
#include "server/graph/subgraph.h"

namespace tensord::runtime {
namespace {

using graph::ErrorKind;
using graph::NodeId;
using graph::Primitive;
using graph::Reject;
using graph::Value;
using graph::Values;

// The update that gives `result`, which may show it in another shape.
NodeId UpdateBehind(Value result, size_t position) {
  const bool reshaped = result.node().primitive == Primitive::kReshape;
  const NodeId update = reshaped ? result.node().inputs[0] : result.id();
  if (!IsUpdate(result.graph()[update].primitive)) {
    Reject(ErrorKind::kType, "result {} is not an update, so it cannot replace a value", position);
  }
  return update;
}

Values OldValues(std::span<const ops::Operand> operands, const Values& results) {
  Values old;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto* value = std::get_if<Value>(&operands[i]);
    if (value == nullptr || value->type() != results[i].type() ||
        value->node().device != results[i].node().device) {
      Reject(
          ErrorKind::kType,
          "result {0} is {1}, so it can replace only such a tensor, on its device, as operand {0}",
          i, ir::ToString(results[i].type()));
    }
    old.push_back(*value);
  }
  return old;
}

// Whether all the results are those of one call, whose first arguments are the old values as they
// lie.
bool ComeFromOneCall(const Values& old, const Values& results) {
  if (results[0].node().primitive != Primitive::kResult) return false;
  const graph::Graph& graph = results[0].graph();
  const NodeId call = results[0].node().inputs[0];
  if (call < graph.op_start || graph[call].inputs.size() < old.size()) return false;
  for (size_t i = 0; i < results.size(); ++i) {
    const graph::Node& node = results[i].node();
    if (node.primitive != Primitive::kResult || node.inputs[0] != call) return false;
    if (i >= old.size()) continue;
    if (std::cmp_not_equal(node.slot, i) || graph[call].inputs[i] != old[i].id() ||
        !old[i].node().row_major) {
      return false;
    }
  }
  return true;
}

// Makes the first results of a call fall back on its first arguments.
std::vector<NodeId> Restore(std::span<const Value> results) {
  graph::Graph& graph = results[0].graph();
  graph::Node& call = graph[results[0].node().inputs[0]];
  call.dims[0] = std::ssize(results);
  std::vector<NodeId> nodes;
  for (const Value result : results) {
    graph::Node& node = graph[result.id()];
    node.inputs.insert(node.inputs.begin(), call.inputs[node.slot]);
    nodes.push_back(result.id());
  }
  return nodes;
}

// Adds a call that writes the first results over the old values: all of them, or none if any result
// is missing or it fails itself.
std::vector<NodeId> WriteOver(const Values& old, Values& results) {
  graph::Graph& graph = old[0].graph();
  std::vector<ir::Dims> orders;
  Values arguments;
  // As they lie, since a copy could fail.
  for (const Value x : old) arguments.push_back(Transpose(x, orders.emplace_back(AxesInMemory(x))));
  arguments.insert(arguments.end(), results.begin(), results.end());

  graph::Body body(graph);
  const Values parameters = body.Import(arguments);
  Values updates;
  for (size_t i = 0; i < old.size(); ++i) {
    const graph::Detour detour(parameters[i]);
    const Value next = Transpose(parameters[old.size() + i], orders[i]);
    updates.push_back(Update(parameters[i], next, WholeOf(next)));
  }
  const Values written = Invoke(graph, body.Finish(updates), arguments);
  for (size_t i = 0; i < old.size(); ++i)
    results[i] = Transpose(written[i], graph::InverseOrder(orders[i]));
  return Restore(written);
}

}  // namespace

std::vector<NodeId> RestoreOnFailure(const ops::RegisteredOp& op,
                                     std::span<const ops::Operand> operands, Values& results,
                                     size_t count) {
  if (count > std::min(operands.size(), results.size())) {
    Reject(ErrorKind::kValue, "has {} operands and {} results, so it cannot replace {} values",
           operands.size(), results.size(), count);
  }
  std::vector<NodeId> nodes;
  if (op.signature.runs_programs() || results[0].node().primitive == Primitive::kResult) {
    const Values old = OldValues(operands.first(count), results);
    nodes = ComeFromOneCall(old, results) ? Restore(std::span(results).first(count))
                                          : WriteOver(old, results);
  } else {
    for (size_t i = 0; i < count; ++i) nodes.push_back(UpdateBehind(results[i], i));
  }
  for (const NodeId node : nodes) results[0].graph()[node].restores = true;
  return nodes;
}

}  // namespace tensord::runtime
