#include "server/runtime/replace.h"

#include <algorithm>

#include "server/graph/compute.h"
#include "server/graph/error.h"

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

// Whether the results are the first of one call, which has the old values as they lie.
bool ComeFromOneCall(const Values& old, const Values& results) {
  if (results[0].node().primitive != Primitive::kResult) return false;
  const graph::Graph& graph = results[0].graph();
  const NodeId call = results[0].node().inputs[0];
  for (int32_t i = 0; i < std::ssize(old); ++i) {
    const graph::Node& node = results[i].node();
    if (node.primitive != Primitive::kResult || node.inputs[0] != call || node.slot != i ||
        call < graph.op_start || graph[call].inputs[i] != old[i].id() || !old[i].node().row_major) {
      return false;
    }
  }
  return true;
}

// A call restores by itself. Anything else is written over the old value, by an update.
NodeId Restoring(Value old, Value& result, bool by_call) {
  if (!by_call) return (result = Update(old, result, WholeOf(old))).id();
  graph::Graph& graph = old.graph();
  graph::Node& node = graph[result.id()];
  ++graph[node.inputs[0]].dims[0];
  node.inputs.insert(node.inputs.begin(), old.id());
  return result.id();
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
    const bool by_call = ComeFromOneCall(old, results);
    for (size_t i = 0; i < count; ++i) nodes.push_back(Restoring(old[i], results[i], by_call));
  } else {
    for (size_t i = 0; i < count; ++i) nodes.push_back(UpdateBehind(results[i], i));
  }
  for (const NodeId node : nodes) results[0].graph()[node].restores = true;
  return nodes;
}

}  // namespace tensord::runtime
