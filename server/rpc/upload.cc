#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/raw.h"
#include "server/rpc/streams.h"
#include "server/runtime/lowering.h"
#include "server/runtime/transfer.h"

namespace tensord::rpc {
namespace {

// Exactly one read, or the final definition, is under way at any time, so it needs no lock.
class Upload final : public grpc::ServerReadReactor<grpc::ByteBuffer> {
 public:
  Upload(const Backend& backend, const grpc::CallbackServerContext& context) : backend_(backend) {
    const auto ticket = backend.gate.Admit(context);
    if (ticket.ok()) ticket_ = *ticket;
    Continue(ticket.status());
  }

 private:
  void Continue(const absl::Status& status) { status.ok() ? StartRead(&message_) : End(status); }

  void End(const absl::Status& status) {
    writer_.reset();
    Finish(ToGrpc(status));
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Complete();
    const absl::Status status = writer_ ? TakeChunk() : TakeHeader();
    message_.Clear();
    Continue(status);
  }

  absl::Status TakeHeader() {
    v1::UploadRequest request;
    if (!Parse(message_, request) || !request.has_header()) return NoHeader();
    auto session = backend_.runtime.Hold(request.header().session());
    if (!session.ok()) return session.status();
    const auto type = Decode(request.header().type());
    if (!type.ok()) return type.status();
    handle_ = request.header().handle();
    if (absl::Status status = runtime::CheckNewHandle(handle_, {}); !status.ok()) return status;
    session_ = (*session)->shared_from_this();
    lease_ = *std::move(session);
    auto writer = runtime::TensorWriter::Start(lane_.emplace(session_->NewLane()), *type);
    if (!writer.ok()) return writer.status();
    writer_ = *std::move(writer);
    return absl::OkStatus();
  }

  // Copies straight from gRPC's buffers.
  absl::Status TakeChunk() {
    if (session_->closed()) return runtime::SessionLost();
    grpc::ProtoBufferReader reader(&message_);
    google::protobuf::io::CodedInputStream input(&reader);
    uint32_t length = 0;
    if (input.ReadTag() != kChunkTag || !input.ReadVarint32(&length) ||
        input.CurrentPosition() + size_t{length} != message_.Length()) {
      return absl::InvalidArgumentError("after its header, an upload takes only chunks");
    }
    absl::Status status;
    const void* data = nullptr;
    for (int size = 0; status.ok() && input.GetDirectBufferPointer(&data, &size);
         input.Skip(size)) {
      status = writer_->Append({static_cast<const std::byte*>(data), static_cast<size_t>(size)});
    }
    return status;
  }

  void Complete() {
    if (!writer_) return End(NoHeader());
    auto tensor = std::move(*writer_).Finish();
    const absl::Status status = tensor.ok() ? lane_->stream->Submit().Wait() : tensor.status();
    if (!status.ok()) return End(status);
    // The wait is for other calls' work, and they hold the lease for as long as they last.
    lease_.reset();
    session_->Define(handle_, *std::move(tensor), [this](const absl::Status& s) { End(s); });
  }

  static absl::Status NoHeader() {
    return absl::InvalidArgumentError("an upload must start with a header");
  }

  void OnDone() override { delete this; }

  const Backend& backend_;
  Gate::Ticket ticket_;
  std::shared_ptr<runtime::Session> session_;
  std::shared_ptr<void> lease_;
  runtime::Handle handle_ = 0;
  std::optional<runtime::Lane> lane_;
  std::optional<runtime::TensorWriter> writer_;
  grpc::ByteBuffer message_;
};

}  // namespace

grpc::ServerReadReactor<grpc::ByteBuffer>* StartUpload(const Backend& backend,
                                                       const grpc::CallbackServerContext& context,
                                                       grpc::ByteBuffer& response) {
  response = Serialize(v1::UploadResponse());
  return new Upload(backend, context);
}

}  // namespace tensord::rpc
