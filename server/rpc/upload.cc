#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/raw.h"
#include "server/rpc/streams.h"
#include "server/runtime/transfer.h"

namespace tensord::rpc {
namespace {

// Exactly one read, or one wait for the device, is under way at any time, so it needs no lock. The
// device takes one chunk while the next comes in.
class Upload final : public grpc::ServerReadReactor<grpc::ByteBuffer> {
 public:
  Upload(const Backend& backend, grpc::CallbackServerContext& context)
      : backend_(backend), context_(context) {
    const auto ticket = backend.gate.Admit(context);
    if (ticket.ok()) ticket_ = *ticket;
    Continue(ticket.status());
  }

 private:
  void Continue(const absl::Status& status) { status.ok() ? StartRead(&message_) : End(status); }

  void OnReadDone(bool ok) override {
    if (!ok) return End(writer_ ? absl::OkStatus() : NoHeader());
    const kernels::Fence previous = copied_;
    const absl::Status status = writer_ ? TakeChunk() : TakeHeader();
    message_.Clear();
    if (!status.ok()) return End(status);
    previous.Then([this, previous] { Continue(previous.status()); });
  }

  absl::Status TakeHeader() {
    v1::UploadRequest request;
    if (!Parse(message_, request) || !request.has_header()) return NoHeader();
    const v1::UploadHeader& header = request.header();
    auto held = backend_.runtime.Hold(ticket_->tenant, header.session());
    if (!held.ok()) return held.status();
    held_ = *std::move(held);
    const auto type = Decode(header.type());
    if (!type.ok()) return type.status();
    auto writer = held_.session->StartWriting(*type, header.device());
    if (!writer.ok()) return writer.status();
    auto reservation = held_.session->Reserve(header.handle());
    if (!reservation.ok()) return reservation.status();
    writer_ = *std::move(writer);
    reservation_ = *std::move(reservation);
    announced_ = header.reserve();
    if (announced_) {
      context_.AddInitialMetadata("tensord-reserved", "1");
      StartSendInitialMetadata();
    }
    return absl::OkStatus();
  }

  // Copies straight from gRPC's buffers.
  absl::Status TakeChunk() {
    if (absl::Status ended = held_.session->ended(); !ended.ok()) return ended;
    grpc::ProtoBufferReader reader(&message_);
    google::protobuf::io::CodedInputStream input(&reader);
    uint32_t length = 0;
    if (input.ReadTag() != kChunkTag || !input.ReadVarint32(&length) ||
        input.CurrentPosition() + size_t{length} != message_.Length()) {
      return absl::InvalidArgumentError("after its header, an upload takes only chunks");
    }
    std::vector<std::span<const std::byte>> parts;
    const void* data = nullptr;
    for (int size = 0; input.GetDirectBufferPointer(&data, &size); input.Skip(size)) {
      parts.emplace_back(static_cast<const std::byte*>(data), size);
    }
    const auto copied = writer_->Append(parts);
    if (copied.ok()) copied_ = *copied;
    return copied.status();
  }

  // With no error, at the end of the chunks.
  void End(const absl::Status& status) {
    if (!writer_) return Finish(ToGrpc(status));
    kernels::Fence(copied_).Then([this, outcome = status]() mutable {
      outcome.Update(copied_.status());
      auto tensor = outcome.ok() ? std::move(*writer_).Finish() : outcome;
      writer_.reset();
      Finish(ToGrpc(held_.session->Fulfil(std::move(reservation_), std::move(tensor), announced_)));
    });
  }

  static absl::Status NoHeader() {
    return absl::InvalidArgumentError("an upload must start with a header");
  }

  void OnDone() override { delete this; }

  const Backend& backend_;
  grpc::CallbackServerContext& context_;
  Gate::Ticket ticket_;
  runtime::Runtime::Held held_;
  std::optional<runtime::TensorWriter> writer_;
  runtime::Session::Reservation reservation_;
  bool announced_ = false;
  // Of the last chunk.
  kernels::Fence copied_;
  grpc::ByteBuffer message_;
};

}  // namespace

grpc::ServerReadReactor<grpc::ByteBuffer>* StartUpload(const Backend& backend,
                                                       grpc::CallbackServerContext& context,
                                                       grpc::ByteBuffer& response) {
  response = Serialize(v1::UploadResponse());
  return new Upload(backend, context);
}

}  // namespace tensord::rpc
