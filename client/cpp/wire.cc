#include "client/cpp/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "client/cpp/value.h"

namespace tensord::client {
namespace {

template <typename Message>
void SetScalar(const Scalar& scalar, Message& message) {
  const Scalar::Variant& value = scalar.value();
  if (const auto* number = std::get_if<bool>(&value)) message.set_bool_value(*number);
  if (const auto* number = std::get_if<int64_t>(&value)) message.set_int_value(*number);
  if (const auto* number = std::get_if<uint64_t>(&value)) message.set_uint_value(*number);
  if (const auto* number = std::get_if<double>(&value)) message.set_float_value(*number);
  if (const auto* number = std::get_if<std::complex<double>>(&value)) {
    message.mutable_complex_value()->set_real(number->real());
    message.mutable_complex_value()->set_imag(number->imag());
  }
}

}  // namespace

Error FromWire(const v1::Error& error) {
  const auto code = static_cast<ErrorCode>(error.code());
  if (code == ErrorCode::kDataLoss) return DeviceLost(error.message());
  return {code, static_cast<ErrorKind>(error.kind()), error.message()};
}

Error DeviceLost(const std::string& cause) {
  return {ErrorCode::kDataLoss, ErrorKind::kDeviceLost,
          cause + "; the session's tensors are gone: open a new one once the daemon has restarted"};
}

void SetInput(uint64_t handle, const TensorType& type, const std::string& device,
              v1::Input& input) {
  input.set_handle(handle);
  input.set_device(device);
  SetType(type, *input.mutable_tensor());
}

void SetElements(std::span<const std::byte> bytes, v1::Tensor& tensor) {
  if (!bytes.empty()) tensor.set_data(bytes.data(), bytes.size());
}

void SetElement(const Scalar& number, v1::Tensor& tensor) {
  const auto parts = number.As<std::complex<double>>();
  tensor.add_values(parts.real());
  if (IsComplex(FromWire(tensor.dtype()))) tensor.add_values(parts.imag());
}

void SetLiteral(const Scalar& literal, v1::Operand& operand) { SetScalar(literal, operand); }

std::string AsUtf8(std::string_view what, std::string_view text) {
  try {
    static_cast<void>(nlohmann::json(text).dump());
  } catch (const nlohmann::json::type_error&) {
    Reject(ErrorKind::kValue, "{} must be UTF-8, but got {:?}", what, text.substr(0, 255));
  }
  return std::string(text);
}

void SetAttributes(const Attributes& attributes, v1::Op& op) {
  for (const auto& [name, attribute] : attributes) {
    v1::Attribute& message = (*op.mutable_attributes())[name];
    if (const auto* scalar = std::get_if<Scalar>(&attribute)) {
      SetScalar(*scalar, message);
    } else if (const auto* ints = std::get_if<Shape>(&attribute)) {
      message.mutable_ints()->mutable_values()->Add(ints->begin(), ints->end());
    } else if (const auto* choice = std::get_if<std::string>(&attribute)) {
      message.set_choice(AsUtf8(name, *choice));
    } else if (const auto* program = std::get_if<Program>(&attribute)) {
      message.set_program(Value::Of(*program).handle);
    } else {
      message.set_dtype(ToWire(std::get<DType>(attribute)));
    }
  }
}

Attribute FromWire(const v1::Attribute& attribute) {
  if (attribute.has_bool_value()) return attribute.bool_value();
  if (attribute.has_int_value()) return attribute.int_value();
  if (attribute.has_uint_value()) return attribute.uint_value();
  if (attribute.has_float_value()) return attribute.float_value();
  if (attribute.has_complex_value()) {
    return std::complex(attribute.complex_value().real(), attribute.complex_value().imag());
  }
  if (attribute.has_choice()) return attribute.choice();
  if (attribute.has_dtype()) return FromWire(attribute.dtype());
  return Shape(attribute.ints().values().begin(), attribute.ints().values().end());
}

OpInfo FromWire(const v1::OpInfo& op) {
  OpInfo info = {op.name(), op.family(), op.signature(), op.doc(),
                 static_cast<int>(op.result_count())};
  for (const v1::AttributeInfo& spec : op.attributes()) {
    if (spec.choices().empty()) continue;
    info.choices[spec.name()].assign(spec.choices().begin(), spec.choices().end());
  }
  return info;
}

Statistics FromWire(const v1::GetStatsResponse& response) {
  Statistics stats;
  stats.insert(response.counters().begin(), response.counters().end());
  for (const v1::DeviceWork& work : response.devices()) {
    stats.devices.push_back(
        {work.device(), work.ops(), std::chrono::duration<double>(work.seconds())});
  }
  for (const v1::AccessPattern& pattern : response.patterns()) {
    stats.patterns.push_back(
        {pattern.name(), pattern.sessions(), pattern.confidence(), pattern.threshold()});
  }
  return stats;
}

void CopyElements(const v1::Tensor& tensor, std::span<std::byte> to) {
  if (tensor.data().size() != to.size()) ThrowMalformed("a tensor of the wrong size");
  std::ranges::copy(std::as_bytes(std::span(tensor.data())), to.begin());
}

std::string KeyOf(const google::protobuf::MessageLite& message) {
  std::string key;
  {
    google::protobuf::io::StringOutputStream sink(&key);
    google::protobuf::io::CodedOutputStream output(&sink);
    output.SetSerializationDeterministic(true);
    std::ignore = message.SerializeToCodedStream(&output);
  }
  return key;
}

void ThrowMalformed(std::string_view what) {
  throw Error(ErrorCode::kInternal, ErrorKind::kOther, "the daemon sent " + std::string(what));
}

}  // namespace tensord::client
