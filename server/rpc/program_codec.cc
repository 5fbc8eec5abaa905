#include "server/rpc/program_codec.h"

#include <complex>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"

namespace tensord::rpc {
namespace {

template <typename Message>
void EncodeLiteral(const graph::Literal& literal, Message& out) {
  if (const auto* flag = std::get_if<bool>(&literal)) out.set_bool_value(*flag);
  if (const auto* number = std::get_if<int64_t>(&literal)) out.set_int_value(*number);
  if (const auto* number = std::get_if<uint64_t>(&literal)) out.set_uint_value(*number);
  if (const auto* number = std::get_if<double>(&literal)) out.set_float_value(*number);
  if (const auto* number = std::get_if<std::complex<double>>(&literal)) {
    out.mutable_complex_value()->set_real(number->real());
    out.mutable_complex_value()->set_imag(number->imag());
  }
}

class ProgramWriter {
 public:
  // Adds it after those that it uses, once, and gives its handle. In its text a tensor is known by
  // its position, which counts from 0.
  uint64_t Add(const ops::Program& program) {
    if (const auto known = handles_.find(&program); known != handles_.end()) return known->second;
    const ops::Program::Text& text = program.text();
    v1::Program out;
    out.set_name(text.name);
    uint64_t defined = 0;
    for (const ops::Program::Parameter& parameter : text.parameters) {
      v1::Parameter& added = *out.add_parameters();
      added.set_handle(++defined);
      added.set_name(parameter.name);
      if (parameter.type) Encode(*parameter.type, *added.mutable_type());
    }
    for (const ops::Statement& statement : text.statements) {
      v1::Op& op = *out.add_ops();
      AddOp(statement, op);
      for (size_t i = 0; i < statement.results.size(); ++i) op.add_results(++defined);
    }
    for (const ops::Handle result : text.results) out.add_results(result + 1);
    if (text.batching) Encode(*text.batching, *out.mutable_batching());
    const uint64_t handle = handles_.size() + 1;
    out.set_handle(handle);
    *batch.add_programs() = std::move(out);
    return handles_[&program] = handle;
  }

  v1::Batch batch;

 private:
  void AddOp(const ops::Statement& statement, v1::Op& out) {
    out.set_name(statement.name);
    for (const auto& operand : statement.operands) {
      if (const auto* position = std::get_if<ops::Handle>(&operand)) {
        out.add_operands()->set_handle(*position + 1);
      } else {
        EncodeLiteral(std::get<graph::Literal>(operand), *out.add_operands());
      }
    }
    for (const auto& [name, attribute] : statement.attributes) {
      AddAttribute(attribute, (*out.mutable_attributes())[name]);
    }
  }

  void AddAttribute(const ops::Attribute& attribute, v1::Attribute& out) {
    if (const auto* literal = std::get_if<graph::Literal>(&attribute)) {
      EncodeLiteral(*literal, out);
    } else if (const auto* list = std::get_if<ir::Dims>(&attribute)) {
      out.mutable_ints()->mutable_values()->Assign(list->begin(), list->end());
    } else if (const auto* dtype = std::get_if<ir::DType>(&attribute)) {
      out.set_dtype(Encode(*dtype));
    } else if (const auto* choice = std::get_if<std::string>(&attribute)) {
      out.set_choice(*choice);
    } else {
      out.set_program(Add(*std::get<ops::NamedProgram>(attribute).program));
    }
  }

  absl::flat_hash_map<const ops::Program*, uint64_t> handles_;
};

std::string WriteProgram(const ops::Program& program, const std::string& name) {
  ProgramWriter writer;
  writer.Add(program);
  writer.batch.mutable_programs()->rbegin()->set_name(name);
  return writer.batch.SerializeAsString();
}

absl::Status ReadProgram(std::string_view bytes, runtime::Bundle& bundle) {
  v1::Batch message;
  if (!std::in_range<int>(bytes.size()) ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      message.programs().empty()) {
    return absl::InvalidArgumentError("its program does not parse");
  }
  auto batch = Decode(message, Elements::kIgnored);
  if (!batch.ok()) return batch.status();
  absl::flat_hash_map<ops::Handle, std::shared_ptr<const ops::Program>> defined;
  for (auto& [handle, text] : batch->programs) {
    for (ops::Statement& statement : text.statements) {
      for (auto& [name, attribute] : statement.attributes) {
        auto* named = std::get_if<ops::NamedProgram>(&attribute);
        if (named == nullptr) continue;
        named->program = defined[named->handle];
        if (named->program == nullptr) return absl::InvalidArgumentError("it lacks a program");
      }
    }
    bundle.program_bytes += text.bytes();
    bundle.program = defined[handle] = std::make_shared<ops::Program>(std::move(text));
  }
  return absl::OkStatus();
}

}  // namespace

names::ProgramCodec WireProgramCodec() { return {WriteProgram, ReadProgram}; }

}  // namespace tensord::rpc
