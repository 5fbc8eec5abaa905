#include "server/rpc/decode.h"

#include <cmath>
#include <optional>
#include <utility>

#include "server/graph/error.h"
#include "server/runtime/limits.h"

namespace tensord::rpc {
namespace {

using graph::ErrorKind;
using graph::Literal;
using graph::Reject;
using runtime::Batch;

ir::DType DecodeDType(int dtype) {
  if (dtype < 1 || dtype > std::ssize(ir::kDTypes)) {
    Reject(ErrorKind::kType, "dtype {} is unknown; use one from DTYPE_BOOL to DTYPE_COMPLEX128",
           dtype);
  }
  return ir::kDTypes[dtype - 1].dtype;
}

template <typename Message>
ir::TensorType DecodeType(const Message& message) {
  ir::TensorType type = {DecodeDType(message.dtype()),
                         {message.shape().begin(), message.shape().end()}};
  graph::CheckShape(type.shape);
  return type;
}

template <typename Message>
std::optional<Literal> DecodeLiteral(const Message& message) {
  if (message.has_float_value()) return message.float_value();
  if (message.has_int_value()) return message.int_value();
  if (message.has_uint_value()) return message.uint_value();
  if (message.has_bool_value()) return message.bool_value();
  if (message.has_complex_value()) {
    return std::complex(message.complex_value().real(), message.complex_value().imag());
  }
  return std::nullopt;
}

ops::Attribute DecodeAttribute(const std::string& name, const v1::Attribute& attribute) {
  if (const auto literal = DecodeLiteral(attribute)) return *literal;
  if (attribute.has_dtype()) return DecodeDType(attribute.dtype());
  if (attribute.has_choice()) return attribute.choice();
  if (attribute.has_program()) return ops::NamedProgram{attribute.program()};
  if (!attribute.has_ints())
    Reject(ErrorKind::kType, "attribute {} has no value", graph::Quote(name));
  return ir::Dims(attribute.ints().values().begin(), attribute.ints().values().end());
}

std::string Pack(const google::protobuf::RepeatedField<double>& values, ir::DType dtype) {
  std::string data;
  for (const double value : values) {
    if (IsInteger(dtype) && (value != std::trunc(value) || std::abs(value) >= 0x1p53)) {
      Reject(ErrorKind::kValue, "{} is not a whole number below 2^53, as {} values must be", value,
             Name(dtype));
    }
    const uint64_t bytes = graph::Encode(value, dtype);
    data.append(reinterpret_cast<const char*>(&bytes), SizeOf(dtype));
  }
  return data;
}

std::string DecodeElements(const v1::Tensor& tensor, const ir::TensorType& type) {
  if (tensor.values().empty()) {
    if (std::ssize(tensor.data()) != type.bytes()) {
      Reject(ErrorKind::kValue, "{} takes {} bytes, but data has {}", ir::ToString(type),
             type.bytes(), tensor.data().size());
    }
    return tensor.data();
  }
  if (!tensor.data().empty()) Reject(ErrorKind::kValue, "a tensor has both data and values");
  const ir::DType part = PartOf(type.dtype);
  const int64_t count = type.bytes() / SizeOf(part);
  if (tensor.values_size() != count) {
    Reject(ErrorKind::kValue, "{} takes {} values, but got {}", ir::ToString(type), count,
           tensor.values_size());
  }
  return Pack(tensor.values(), part);
}

Batch::Input DecodeInput(const v1::Input& message, Elements elements) {
  Batch::Input input = {.handle = message.handle(), .device = message.device()};
  input.malformed = graph::Catch([&] {
    input.type = DecodeType(message.tensor());
    if (elements == Elements::kRequired) input.data = DecodeElements(message.tensor(), input.type);
  });
  return input;
}

ops::Program::Text DecodeProgram(const v1::Program& program) {
  using runtime::CheckLimit;
  ops::Program::Text text = {.name = program.name()};
  text.malformed = CheckLimit(program.ops_size(), runtime::kMaxOpsPerBatch, "ops in a program");
  text.malformed.Update(
      CheckLimit(program.parameters_size(), runtime::kMaxOperandsPerOp, "parameters"));
  text.malformed.Update(CheckLimit(program.results_size(), ops::kMaxResults, "results"));
  if (!text.malformed.ok()) return text;
  text.malformed = graph::Catch([&] {
    for (const v1::Parameter& parameter : program.parameters()) {
      text.parameters.push_back({parameter.handle(), parameter.name()});
      if (parameter.has_type()) text.parameters.back().type = DecodeType(parameter.type());
    }
  });
  text.statements.reserve(program.ops_size());
  for (const v1::Op& op : program.ops()) text.statements.push_back(Decode(op));
  text.results.assign(program.results().begin(), program.results().end());
  if (program.has_batching()) {
    text.batching = {program.batching().axis(), program.batching().parameters()};
  }
  return text;
}

}  // namespace

absl::StatusOr<ir::TensorType> Decode(const v1::TensorType& type) {
  ir::TensorType decoded;
  absl::Status status = graph::Catch([&] { decoded = DecodeType(type); });
  if (!status.ok()) return status;
  return decoded;
}

Batch::Op Decode(const v1::Op& op) {
  Batch::Op decoded = {.name = op.name(),
                       .results = {op.results().begin(), op.results().end()},
                       .replace = op.replace(),
                       .device = op.device()};
  decoded.malformed = graph::Catch([&] {
    for (const v1::Operand& operand : op.operands()) {
      if (operand.has_handle()) {
        decoded.operands.emplace_back(operand.handle());
      } else if (const auto literal = DecodeLiteral(operand)) {
        decoded.operands.emplace_back(*literal);
      } else {
        Reject(ErrorKind::kType, "operand {} has no value", decoded.operands.size());
      }
    }
    for (const auto& [name, attribute] : op.attributes()) {
      decoded.attributes.emplace_back(name, DecodeAttribute(name, attribute));
    }
  });
  return decoded;
}

absl::StatusOr<Batch> Decode(const v1::Batch& batch, Elements elements) {
  // Before anything grows with the counts.
  using runtime::CheckLimit;
  absl::Status status = CheckLimit(batch.ops_size(), runtime::kMaxOpsPerBatch, "ops in a batch");
  status.Update(CheckLimit(batch.inputs_size(), runtime::kMaxOpsPerBatch, "inputs in a batch"));
  status.Update(CheckLimit(batch.programs_size(), runtime::kMaxOpsPerBatch, "programs in a batch"));
  status.Update(
      CheckLimit(batch.lookups_size(), runtime::kMaxLookupsPerBatch, "lookups in a batch"));
  status.Update(CheckLimit(batch.fetch_size() + batch.describe_size(), runtime::kMaxOutputsPerBatch,
                           "outputs in a batch"));
  if (!status.ok()) return status;
  Batch decoded = {.sequence = batch.sequence(),
                   .stream = batch.stream(),
                   .release = {batch.release().begin(), batch.release().end()},
                   .optimize = !batch.unoptimized()};
  for (const v1::Program& program : batch.programs())
    decoded.programs.push_back({program.handle(), DecodeProgram(program)});
  for (const v1::Input& input : batch.inputs())
    decoded.inputs.push_back(DecodeInput(input, elements));
  decoded.ops.reserve(batch.ops_size());
  for (const v1::Op& op : batch.ops()) decoded.ops.push_back(Decode(op));
  for (const uint64_t handle : batch.fetch())
    decoded.outputs.push_back({handle, Batch::Want::kElements});
  for (const uint64_t handle : batch.describe())
    decoded.outputs.push_back({handle, Batch::Want::kType});
  return decoded;
}

}  // namespace tensord::rpc
