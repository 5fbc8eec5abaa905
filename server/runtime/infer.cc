#include "server/runtime/infer.h"

#include "server/graph/error.h"
#include "server/graph/views.h"
#include "server/ops/registry.h"
#include "server/runtime/limits.h"

namespace tensord::runtime {
namespace {

absl::StatusOr<std::vector<ir::TensorType>> Infer(
    const Batch::Op& op, const absl::flat_hash_map<Handle, ir::TensorType>& types) {
  const auto registered = Resolve(op);
  if (!registered.ok()) return registered.status();
  if ((*registered)->signature.runs_programs()) {
    return graph::MakeError(graph::ErrorKind::kType, "its types follow from its program");
  }
  absl::Status status = CheckLimit(op.operands.size(), kMaxOperandsPerOp, "operands");
  if (!status.ok()) return status;

  graph::Graph graph;
  std::vector<ops::Operand> operands;
  for (const auto& operand : op.operands) {
    if (const auto* literal = std::get_if<graph::Literal>(&operand)) {
      operands.emplace_back(*literal);
      continue;
    }
    const auto type = types.find(std::get<Handle>(operand));
    if (type == types.end()) {
      return absl::NotFoundError(fmt::format("handle {} has no type", std::get<Handle>(operand)));
    }
    operands.emplace_back(
        graph::Input(graph, 0, type->second, ir::DenseStrides(type->second.shape)));
  }
  return (*registered)->Infer(graph, operands, op.attributes);
}

}  // namespace

absl::StatusOr<std::vector<ir::TensorType>> InferTypes(
    const Batch::Op& op, const absl::flat_hash_map<Handle, ir::TensorType>& types) {
  auto results = Infer(op, types);
  if (!results.ok()) return graph::WithContext(results.status(), PrintableName(op));
  return results;
}

}  // namespace tensord::runtime
