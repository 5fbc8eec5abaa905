#include "server/ops/registry.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/ir/check.h"
#include "server/graph/error.h"
#include "server/graph/views.h"

namespace tensord::ops {
namespace {

using graph::Literal;

// The shapes of an op's tensors, of which the last stands for the rest, and all of its numbers.
struct Sample {
  std::vector<ir::Shape> shapes;
  int64_t number = 1;
};

// Each op takes one of these.
std::vector<Sample> Samples() {
  using ir::Shape;
  return {{{Shape{1}}},
          {{Shape{1}}, 0},
          {{Shape{3, 3}}},
          {{Shape{3, 3}, Shape{3}}},
          {{Shape{1, 1, 1, 1}}},
          {{Shape{1, 1, 1}, Shape{1, 1}, Shape{1, 1}, Shape{4, 1}}},
          {{Shape{1, 16}, Shape{1, 2}}, 0},
          {{Shape{1, 4}, Shape{1, 2}}},
          {{Shape{1}, Shape{1, 16}, Shape{1, 2}}, 3},
          {{Shape{1, 1, 1}, Shape{1, 4}, Shape{1, 2}}}};
}

Operand SampleOperand(graph::Graph& graph, OperandType type, ir::DType dtype,
                      const ir::Shape& shape) {
  if (type == OperandType::kPosition) return Literal(int64_t{0});
  if (type == OperandType::kMask) dtype = ir::DType::kBool;
  if (type == OperandType::kIndex) dtype = ir::DType::kInt64;
  return graph::Input(graph, 0, {dtype, shape}, ir::DenseStrides(shape));
}

Attribute SampleAttribute(const AttributeSpec& spec, ir::DType dtype, const Sample& sample) {
  if (spec.type == AttributeType::kDType) return dtype;
  if (spec.type == AttributeType::kChoice) return spec.choices[0];
  return Literal(sample.number);
}

absl::StatusOr<std::vector<ir::TensorType>> Try(const RegisteredOp& op, ir::DType dtype,
                                                const Sample& sample) {
  graph::Graph graph;
  std::vector<Operand> operands;
  for (const OperandSpec& spec : op.signature.operands) {
    const ir::Shape& shape = sample.shapes[std::min(operands.size(), sample.shapes.size() - 1)];
    if (!spec.optional) operands.push_back(SampleOperand(graph, spec.type, dtype, shape));
  }
  Attributes attributes;
  for (const AttributeSpec& spec : op.signature.attributes) {
    if (spec.required || (operands.empty() && spec.type == AttributeType::kDType)) {
      attributes.emplace_back(spec.name, SampleAttribute(spec, dtype, sample));
    }
  }
  return op.Infer(graph, operands, attributes);
}

std::vector<ir::TensorType> TypesOf(const graph::Values& values) {
  std::vector<ir::TensorType> types;
  types.reserve(values.size());
  for (const graph::Value value : values) types.push_back(value.type());
  return types;
}

}  // namespace

absl::StatusOr<Lowered> RegisteredOp::Lower(graph::Graph& graph, std::span<const Operand> operands,
                                            const Attributes& attributes,
                                            const Surroundings& surroundings) const {
  const graph::NodeId start = graph.op_start = graph.size();
  const char* const outer_name = std::exchange(graph.op_name, signature.name.c_str());
  Lowered lowered;
  absl::Status status = graph::Catch([&] {
    Call call(graph, signature, operands, attributes, surroundings);
    try {
      lowered.values = op.lower(call);
    } catch (Barrier& barrier) {
      lowered = {std::move(barrier.values), true};
    }
    for (graph::Value& value : lowered.values) value = Storable(value);
  });
  graph.op_name = outer_name;
  graph.op_start = start;
  if (!status.ok()) {
    graph.Truncate(start);
    return status;
  }
  TENSORD_CHECK(lowered.waits || op.result_count == kVariadic ||
                std::ssize(lowered.values) == op.result_count);
  return lowered;
}

absl::StatusOr<std::vector<ir::TensorType>> RegisteredOp::Infer(
    graph::Graph& graph, std::span<const Operand> operands, const Attributes& attributes) const {
  const auto lowered = Lower(graph, operands, attributes);
  if (!lowered.ok()) return lowered.status();
  // A batch's capacity may follow from the values of literals, which a client does not key on.
  if (!signature.gives.empty() && !lowered->waits) {
    return std::vector{
        ir::TensorType{ir::DType::kInt32, {lowered->values[0].shape()[0], kUnknownSide}}};
  }
  if (!lowered->waits) return TypesOf(lowered->values);
  if (signature.is_update()) {
    const auto* x = std::get_if<graph::Value>(operands.data());
    return std::vector{x != nullptr ? x->type() : ir::TensorType{DTypeOf(operands[0])}};
  }

  // The sides that depend on data are those that change with the size.
  const Measurement sizes[] = {{0}, {1}};
  const auto none = Lower(graph, operands, attributes, {&sizes[0]});
  const auto one = Lower(graph, operands, attributes, {&sizes[1]});
  if (!none.ok() || !one.ok()) return none.ok() ? one.status() : none.status();
  std::vector<ir::TensorType> types = TypesOf(one->values);
  for (size_t i = 0; i < types.size(); ++i) {
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      if (types[i].shape[axis] != none->values[i].shape()[axis])
        types[i].shape[axis] = kUnknownSide;
    }
  }
  return types;
}

std::optional<ir::DType> RegisteredOp::ResultDType(ir::DType dtype) const {
  if (signature.takes_items() || signature.takes_text()) return std::nullopt;
  absl::Status status;
  for (const Sample& sample : Samples()) {
    const auto results = Try(*this, dtype, sample);
    if (results.ok()) return results->front().dtype;
    status = results.status();
    if (graph::KindOf(status) == graph::ErrorKind::kType) break;
  }
  TENSORD_CHECK(graph::KindOf(status) == graph::ErrorKind::kType);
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
    add("scan", ScanOps());
    add("sorting", SortingOps());
    add("sets", SetOps());
    add("linalg", LinalgOps());
    add("fft", FftOps());
    add("manipulation", ManipulationOps());
    add("indexing", IndexingOps());
    add("mem", MemOps());
    add("nn", NeuralOps());
    add("logic", LogicOps());
    add("grid", GridOps());
    add("custom", CustomOps());
    add("programs", ProgramOps());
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
