#include "server/runtime/verdicts.h"

namespace tensord::runtime {

using graph::NodeId;

Verdicts::Verdicts(const Batch& batch, const Lowering& lowering, const plan::Plan& plan,
                   std::span<const Execution::Fault> faults)
    : batch_(batch), lowering_(lowering) {
  if (faults.empty()) return;
  const graph::Graph& graph = lowering.graph;
  std::vector<const absl::Status*> own(graph.size());
  for (const auto& [node, status] : faults) {
    if (node == graph::kNoNode) {
      unreadable_ = std::make_shared<Cause>(Cause{status, batch.sequence});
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

CausePtr Verdicts::OfOp(int op) const {
  const Lowering::Op& lowered = lowering_.ops[op];
  if (lowered.cause != nullptr || reported_.empty()) return lowered.cause;
  for (const NodeId result : lowered.results) {
    const CausePtr& cause = batch_.ops[op].replace ? reported_[result] : missing_[result];
    if (cause != nullptr) return cause;
  }
  return nullptr;
}

std::vector<BatchResult::Failure> Verdicts::Failures() const {
  std::vector<BatchResult::Failure> failures;
  absl::flat_hash_map<const Cause*, size_t> positions;
  const auto failure_for = [&](const CausePtr& cause) -> BatchResult::Failure& {
    const auto [entry, added] = positions.try_emplace(cause.get(), failures.size());
    if (added) failures.push_back({cause});
    return failures[entry->second];
  };
  for (const Binding& input : lowering_.inline_inputs) {
    if (const CausePtr cause = Of(input)) failure_for(cause);
  }
  for (int op = 0; op < std::ssize(lowering_.ops); ++op) {
    const CausePtr cause = OfOp(op);
    if (cause == nullptr) continue;
    BatchResult::Failure& failure = failure_for(cause);
    failure.ops.push_back(op);
    failure.update_lost = failure.update_lost || batch_.ops[op].replace;
  }
  return failures;
}

}  // namespace tensord::runtime
