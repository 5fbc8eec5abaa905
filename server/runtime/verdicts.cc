#include "server/runtime/verdicts.h"

namespace tensord::runtime {

using graph::NodeId;

BatchResult::Failure& Failures::For(const CausePtr& cause) {
  const auto [entry, added] = positions_.try_emplace(cause.get(), list_.size());
  if (added) list_.push_back({cause});
  return list_[entry->second];
}

Verdicts::Verdicts(const Batch& batch, const Lowering& lowering, const plan::Plan& plan,
                   std::span<const Execution::Fault> faults)
    : batch_(batch), lowering_(lowering) {
  if (faults.empty()) return;
  const graph::Graph& graph = lowering.graph;
  std::vector<const absl::Status*> own(graph.size());
  for (const auto& [node, status] : faults) {
    if (node == graph::kNoNode) {
      unreadable_ = MakeCause(status, batch.sequence);
    } else {
      own[node] = &status;
    }
  }

  reported_.resize(graph.size());
  missing_.resize(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph[id];
    CausePtr& cause = reported_[id];
    for (const NodeId input : node.inputs) {
      if (cause == nullptr) cause = missing_[input];
    }
    const NodeId computed = plan.representatives[id];
    const absl::Status* fault = own[computed == graph::kNoNode ? id : computed];
    if (cause == nullptr && fault != nullptr) {
      const std::optional<int> op = lowering.OpOf(id);
      cause = op ? Blame(batch, *op, *fault)
                 : BlameInput(batch, lowering.inputs[node.slot].handle, *fault);
    }
    missing_[id] = node.restores ? missing_[node.inputs[0]] : cause;
  }
}

CausePtr Verdicts::Of(const Binding& binding) const {
  if (const auto* cause = std::get_if<CausePtr>(&binding)) return *cause;
  return missing_.empty() ? nullptr : missing_[std::get<NodeId>(binding)];
}

CausePtr Verdicts::OfOp(const Lowering::Op& op, bool replace) const {
  if (op.cause != nullptr || reported_.empty()) return op.cause;
  for (const NodeId result : op.results) {
    const CausePtr& cause = replace ? reported_[result] : missing_[result];
    if (cause != nullptr) return cause;
  }
  return nullptr;
}

void Verdicts::Report(Failures& failures) const {
  for (const Binding& input : lowering_.inline_inputs) {
    if (const CausePtr cause = Of(input)) failures.For(cause);
  }
  for (int i = 0; i < std::ssize(lowering_.ops); ++i) {
    const int op = lowering_.first_op + i;
    const bool replace = batch_.ops[op].replace > 0;
    const CausePtr cause = OfOp(lowering_.ops[i], replace);
    if (cause == nullptr) continue;
    BatchResult::Failure& failure = failures.For(cause);
    failure.ops.push_back(op);
    failure.update_lost = failure.update_lost || replace;
  }
}

}  // namespace tensord::runtime
