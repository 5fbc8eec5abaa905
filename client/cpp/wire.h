// Between the SDK's types and the protocol's messages.
#pragma once

#include <fmt/format.h>

#include <span>
#include <string>
#include <string_view>

#include "client/cpp/text.h"
#include "tensord/daemon.h"
#include "tensord/error.h"
#include "tensord/types.h"
#include "tensord/v1/batch.pb.h"
#include "tensord/v1/registry.pb.h"
#include "tensord/v1/service.pb.h"

namespace tensord::client {

Error FromWire(const v1::Error& error);
// For the code DATA_LOSS, wherever it appears.
Error DeviceLost(const std::string& cause);
inline DType FromWire(v1::Dtype dtype) { return static_cast<DType>(dtype); }
inline v1::Dtype ToWire(DType dtype) { return static_cast<v1::Dtype>(dtype); }

// For v1::TensorType and v1::Tensor.
template <typename Message>
TensorType TypeOf(const Message& message) {
  return {FromWire(message.dtype()), {message.shape().begin(), message.shape().end()}};
}

// For an output that is no error.
inline TensorType TypeOf(const v1::Output& output) {
  return output.has_tensor() ? TypeOf(output.tensor()) : TypeOf(output.type());
}

template <typename Message>
void SetType(const TensorType& type, Message& message) {
  message.set_dtype(ToWire(type.dtype));
  message.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}

// For v1::Program and v1::Parameter, whose names are only for messages.
template <typename Message>
void SetName(std::string_view name, Message& message) {
  message.set_name(IsAscii(name) ? std::string(name) : fmt::format("{:?}", name));
}

// All but the elements.
void SetInput(uint64_t handle, const TensorType& type, const std::string& device, v1::Input& input);
void SetElements(std::span<const std::byte> bytes, v1::Tensor& tensor);
// The only one, of a floating or complex tensor whose dtype is set.
void SetElement(const Scalar& number, v1::Tensor& tensor);
void SetLiteral(const Scalar& literal, v1::Operand& operand);
// Protobuf takes no other text.
std::string AsUtf8(std::string_view what, std::string_view text);
void SetAttributes(const Attributes& attributes, v1::Op& op);
Attribute FromWire(const v1::Attribute& attribute);
OpInfo FromWire(const v1::OpInfo& op);
Statistics FromWire(const v1::GetStatsResponse& response);

// Throws unless the tensor's elements fill `to` exactly.
void CopyElements(const v1::Tensor& tensor, std::span<std::byte> to);

// Equal messages give equal bytes, whatever the order of their maps.
std::string KeyOf(const google::protobuf::MessageLite& message);

// For an answer that the protocol does not allow.
[[noreturn]] void ThrowMalformed(std::string_view what);

}  // namespace tensord::client
