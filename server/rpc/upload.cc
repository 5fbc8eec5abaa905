#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "server/rpc/encode.h"
#include "server/rpc/intake.h"
#include "server/rpc/raw.h"
#include "server/rpc/streams.h"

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
    if (!ok) return End(intake_ ? absl::OkStatus() : NoHeader());
    const absl::StatusOr<kernels::Fence> previous = intake_ ? TakeChunk() : TakeHeader();
    message_.Clear();
    if (!previous.ok()) return End(previous.status());
    previous->Then([this, previous = *previous] { Continue(previous.status()); });
  }

  absl::StatusOr<kernels::Fence> TakeHeader() {
    v1::UploadRequest request;
    if (!Parse(message_, request) || !request.has_header()) return NoHeader();
    const v1::UploadHeader& header = request.header();
    auto held = backend_.runtime.Hold(ticket_->tenant, header.session());
    if (!held.ok()) return held.status();
    held_ = *std::move(held);
    runtime::Session& session = *held_.session;
    const bool resumable = header.id() != 0;
    auto intake = resumable ? session.Annex<Intakes>()->FindOrStart(session, header)
                            : Intake::Start(session, header);
    if (!intake.ok()) return intake.status();
    intake_ = *std::move(intake);
    attempt_ = header.attempt();
    const auto position = intake_->Claim(attempt_, context_);
    if (!position.ok()) return position.status();
    if (header.reserve()) context_.AddInitialMetadata("tensord-reserved", "1");
    if (resumable) context_.AddInitialMetadata("tensord-received", std::to_string(position->bytes));
    if (resumable && header.ring()) OfferRing(*position);
    if (header.reserve() || resumable) StartSendInitialMetadata();
    return position->copied;
  }

  // If the ring breaks off, the client's next attempt learns how far it came.
  void OfferRing(const Intake::Position& position) {
    const auto transfer = [intake = intake_, session = held_.session, attempt = attempt_,
                           position](Ring& ring) {
      return ring.Receive(position.bytes_left, [&](std::span<const std::byte> piece) {
        absl::StatusOr<kernels::Fence> previous = intake->Append(attempt, {&piece, 1});
        absl::Status status = previous.ok() ? previous->Wait() : previous.status();
        status.Update(session->ended());
        return status;
      });
    };
    const kernels::Fence ended = kernels::Fence::Pending();
    if (backend_.rings.Offer(context_, *held_.session, leaving_, transfer,
                             [ended](const absl::Status& /*status*/) { ended.Signal(); })) {
      ring_ended_ = ended;
    }
  }

  // Copies straight from gRPC's buffers.
  absl::StatusOr<kernels::Fence> TakeChunk() {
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
    for (int size = 0; input.GetDirectBufferPointer(&data, &size) && input.Skip(size);) {
      parts.emplace_back(static_cast<const std::byte*>(data), size);
    }
    return intake_->Append(attempt_, parts);
  }

  // With no error, at the end of the chunks.
  void End(const absl::Status& status) {
    if (!intake_) return Finish(ToGrpc(status));
    leaving_.Signal();
    kernels::Fence(ring_ended_).Then([this, status] {
      const kernels::Fence outcome = intake_->Leave(held_.session, context_, status);
      outcome.Then([this, outcome] { Finish(ToGrpc(outcome.status())); });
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
  std::shared_ptr<Intake> intake_;
  uint64_t attempt_ = 0;
  const kernels::Fence leaving_ = kernels::Fence::Pending();
  kernels::Fence ring_ended_;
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
