#include "server/ops/registry.h"

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/ir/check.h"
#include "server/graph/error.h"
#include "server/graph/views.h"

namespace tensord::ops {
namespace {

using graph::Literal;

// Operands and attributes that suit every op: tensors of shape [1], and small numbers.
Operand SampleOperand(graph::Graph& graph, OperandType type, ir::DType dtype) {
  if (type == OperandType::kPosition) return Literal(int64_t{0});
  if (type == OperandType::kMask) dtype = ir::DType::kBool;
  if (type == OperandType::kIndex) dtype = ir::DType::kInt64;
  return graph::Input(graph, 0, {dtype, {1}}, {1});
}

Attribute SampleAttribute(AttributeType type, ir::DType dtype) {
  if (type == AttributeType::kDType) return dtype;
  return Literal(int64_t{1});
}

}  // namespace

absl::StatusOr<graph::Values> RegisteredOp::Lower(graph::Graph& graph,
                                                  std::span<const Operand> operands,
                                                  const Attributes& attributes) const {
  const graph::NodeId start = graph.size();
  graph::Values results;
  absl::Status status = graph::Catch([&] {
    Call call(graph, signature, operands, attributes);
    results = op.lower(call);
    for (graph::Value& result : results) result = Storable(result);
  });
  if (!status.ok()) {
    graph.Truncate(start);
    return status;
  }
  TENSORD_CHECK(std::ssize(results) == op.result_count);
  return results;
}

std::optional<ir::DType> RegisteredOp::ResultDType(ir::DType dtype) const {
  graph::Graph graph;
  std::vector<Operand> operands;
  for (const OperandSpec& spec : signature.operands) {
    operands.push_back(SampleOperand(graph, spec.type, dtype));
  }
  Attributes attributes;
  for (const AttributeSpec& spec : signature.attributes) {
    if (spec.required || (operands.empty() && spec.type == AttributeType::kDType)) {
      attributes.emplace_back(spec.name, SampleAttribute(spec.type, dtype));
    }
  }
  const auto results = Lower(graph, operands, attributes);
  if (results.ok()) return results->front().dtype();
  TENSORD_CHECK(graph::KindOf(results.status()) == graph::ErrorKind::kType);
  return std::nullopt;
}

std::span<const RegisteredOp> AllOps() {
  static const auto* const kOps = [] {
    auto* ops = new std::vector<RegisteredOp>;
    const auto add = [&](std::string_view family, std::span<const Op> members) {
      for (const Op& op : members) ops->push_back({op, family, Signature::Parse(op.signature)});
    };
    add("creation", CreationOps());
    add("random", RandomOps());
    add("elementwise", ElementwiseOps());
    add("reduction", ReductionOps());
    add("linalg", LinalgOps());
    add("manipulation", ManipulationOps());
    add("indexing", IndexingOps());
    add("nn", NeuralOps());
    return ops;
  }();
  return *kOps;
}

absl::StatusOr<const RegisteredOp*> FindOp(std::string_view name) {
  static const auto* const kByName = [] {
    auto* by_name = new absl::flat_hash_map<std::string_view, const RegisteredOp*>;
    for (const RegisteredOp& op : AllOps()) by_name->emplace(op.signature.name, &op);
    return by_name;
  }();
  const auto found = kByName->find(name);
  if (found == kByName->end()) {
    return absl::InvalidArgumentError("there is no such op; `tensorctl ops` lists them");
  }
  return found->second;
}

}  // namespace tensord::ops
