#include "client/cpp/raw_call.h"

#include <grpcpp/channel.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "client/cpp/outage.h"
#include "client/cpp/wire.h"

namespace tensord::client {

using google::protobuf::MessageLite;

grpc::ByteBuffer Serialize(const MessageLite& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

void Parse(grpc::ByteBuffer& buffer, MessageLite& message) {
  grpc::ProtoBufferReader reader(&buffer);
  if (!message.ParseFromZeroCopyStream(&reader)) ThrowMalformed("a message that does not parse");
}

RawCall::RawCall(const Connection& connection, Fate* fate, std::string_view method,
                 Deadline deadline)
    : connection_(connection), fate_(fate) {
  if (fate_ != nullptr) fate_->Check();
  connection.Identify(context_);
  context_.set_deadline(ToSystemTime(deadline));
  // The headers then leave with the first message, and starting has no event to wait for.
  context_.set_initial_metadata_corked(true);
  stream_ =
      grpc::GenericStub(connection.channel()).PrepareCall(&context_, MethodPath(method), &events_);
  stream_->StartCall(nullptr);
  if (fate_ != nullptr) watch_.emplace(*fate_, context_);
}

RawCall::~RawCall() {
  if (finished_) return;
  context_.TryCancel();
  End();
}

bool RawCall::Write(const grpc::ByteBuffer& message, bool last, Deadline patience) {
  stream_->Write(message, last ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions(),
                 this);
  return Wait(patience);
}

bool RawCall::Read(grpc::ByteBuffer& message) {
  stream_->Read(&message, this);
  return Wait();
}

bool RawCall::ReadHeaders(Deadline patience) {
  stream_->ReadInitialMetadata(this);
  return Wait(patience);
}

std::optional<std::string> RawCall::Header(const char* key) const {
  const auto found = context_.GetServerInitialMetadata().find(key);
  if (found == context_.GetServerInitialMetadata().end()) return std::nullopt;
  return std::string(found->second.data(), found->second.size());
}

void RawCall::Finish() {
  const grpc::Status status = End();
  if (status.ok()) return;
  if (IsCut(status) && (fate_ == nullptr || !fate_->sealed()))
    throw Cut(connection_.ToError(status));
  Throw(connection_.ToError(status));
}

void RawCall::FinishWith(MessageLite& response) {
  grpc::ByteBuffer message;
  const bool answered = Read(message);
  Finish();
  if (!answered) ThrowMalformed("no answer");
  Parse(message, response);
}

void RawCall::Throw(const Error& error) const {
  throw fate_ != nullptr ? fate_->Judge(error) : error;
}

bool RawCall::Wait(Deadline patience) {
  void* tag = nullptr;
  bool ok = false;
  if (events_.AsyncNext(&tag, &ok, ToSystemTime(patience)) == grpc::CompletionQueue::GOT_EVENT) {
    return ok;
  }
  context_.TryCancel();
  events_.Next(&tag, &ok);
  throw connection_.Timeout();
}

grpc::Status RawCall::End() {
  grpc::Status status;
  stream_->Finish(&status, this);
  void* tag = nullptr;
  bool ok = false;
  events_.Next(&tag, &ok);
  finished_ = true;
  return status;
}

}  // namespace tensord::client
