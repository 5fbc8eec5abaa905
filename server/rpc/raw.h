// For calls that take their messages as raw bytes.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/byte_buffer.h>

namespace tensord::rpc {

template <typename Message>
bool Parse(grpc::ByteBuffer bytes, Message& message) {
  return grpc::SerializationTraits<Message>::Deserialize(&bytes, &message).ok();
}

// For a call's only request, which gRPC would otherwise keep for as long as the call waits.
template <typename Message>
bool Consume(const grpc::ByteBuffer& request, Message& message) {
  const bool parsed = Parse(request, message);
  const_cast<grpc::ByteBuffer&>(request).Clear();
  return parsed;
}

template <typename Message>
grpc::ByteBuffer Serialize(const Message& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

// What starts a message that holds only a chunk: field 1, of the wire type for bytes.
inline constexpr uint32_t kChunkTag = 1 << 3 | 2;

}  // namespace tensord::rpc
