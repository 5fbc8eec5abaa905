#pragma once

#include <grpcpp/generic/generic_stub.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "client/cpp/connection.h"

namespace tensord::client {

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);
void Parse(grpc::ByteBuffer& buffer, google::protobuf::MessageLite& message);

// One call of any kind, on serialized messages, for one thread at a time. Destroying it cancels it.
class RawCall {
 public:
  // `fate` is null for a call outside any session.
  RawCall(const Connection& connection, Fate* fate, std::string_view method, Deadline deadline);
  ~RawCall();

  // These return false once the call has ended; `Finish` says why. Past `patience` they throw.
  bool Write(const grpc::ByteBuffer& message, bool last, Deadline patience = Deadline::max());
  bool Read(grpc::ByteBuffer& message);
  bool ReadHeaders(Deadline patience);
  // Of the daemon's initial metadata, once those have been read.
  std::optional<std::string> Header(const char* key) const;

  // These throw a `Cut` if that is what ended the call.
  void Finish();
  void FinishWith(google::protobuf::MessageLite& response);
  [[noreturn]] void Throw(const Error& error) const;

 private:
  bool Wait(Deadline patience = Deadline::max());
  grpc::Status End();

  const Connection& connection_;
  Fate* const fate_;
  grpc::CompletionQueue events_;
  grpc::ClientContext context_;
  std::optional<Fate::Watch> watch_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  bool finished_ = false;
};

}  // namespace tensord::client
