#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "server/rpc/encode.h"
#include "server/rpc/raw.h"
#include "server/rpc/streams.h"
#include "server/runtime/transfer.h"

namespace tensord::rpc {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

// It holds the tensor itself, so releasing or updating the handle meanwhile changes nothing.
class Download final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
 public:
  explicit Download(const Backend& backend) : backend_(backend) {}

  void Start(const grpc::CallbackServerContext& context, const grpc::ByteBuffer& bytes) {
    auto ticket = backend_.gate.Admit(context);
    if (!ticket.ok()) return End(ticket.status());
    ticket_ = *std::move(ticket);
    v1::DownloadRequest request;
    if (!Parse(bytes, request)) return End(absl::InvalidArgumentError("not a DownloadRequest"));
    auto session = backend_.runtime.Hold(request.session());
    if (!session.ok()) return End(session.status());
    session_ = (*session)->shared_from_this();
    lease_ = *std::move(session);
    lane_.emplace(session_->NewLane());
    session_->Execute(
        {.outputs = {{request.handle(), runtime::Batch::Want::kTensor}}},
        [this](absl::StatusOr<runtime::BatchResult> result) { Begin(std::move(result)); });
  }

 private:
  void Begin(absl::StatusOr<runtime::BatchResult> result) {
    if (!result.ok()) return End(result.status());
    v1::DownloadResponse first;
    if (auto* tensor = std::get_if<runtime::Tensor>(&result->outputs[0].value)) {
      tensor_ = std::move(*tensor);
      left_ = tensor_.type.bytes();
      Encode(tensor_.type, *first.mutable_type());
    } else {
      Encode(*std::get<runtime::CausePtr>(result->outputs[0].value), *first.mutable_error());
    }
    message_ = Serialize(first);
    StartWrite(&message_);
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return End(absl::CancelledError());
    if (left_ == 0) return End(absl::OkStatus());
    if (session_->closed()) return End(runtime::SessionLost());
    message_.Clear();
    const absl::Status status = ReadChunk();
    status.ok() ? StartWrite(&message_) : End(status);
  }

  // Reads from the device straight into the message's bytes.
  absl::Status ReadChunk() {
    using google::protobuf::io::CodedOutputStream;
    const auto length = static_cast<uint32_t>(std::min(kChunkBytes, left_));
    const grpc::Slice slice(1 + CodedOutputStream::VarintSize32(length) + length);
    auto* out = const_cast<uint8_t*>(slice.begin());
    out = CodedOutputStream::WriteVarint32ToArray(
        length, CodedOutputStream::WriteTagToArray(kChunkTag, out));
    absl::Status status = runtime::ReadTensor(*lane_, tensor_, tensor_.type.bytes() - left_,
                                              std::as_writable_bytes(std::span(out, length)));
    status.Update(lane_->stream->Submit().Wait());
    left_ -= length;
    message_ = grpc::ByteBuffer(&slice, 1);
    return status;
  }

  void End(const absl::Status& status) {
    // A client that has seen the end may count on updating the tensor in place.
    tensor_ = {};
    Finish(ToGrpc(status));
  }

  void OnCancel() override { lease_.reset(); }
  void OnDone() override { delete this; }

  const Backend& backend_;
  Gate::Ticket ticket_;
  std::shared_ptr<runtime::Session> session_;
  std::shared_ptr<void> lease_;
  std::optional<runtime::Lane> lane_;
  runtime::Tensor tensor_;
  int64_t left_ = 0;
  grpc::ByteBuffer message_;
};

}  // namespace

grpc::ServerWriteReactor<grpc::ByteBuffer>* StartDownload(
    const Backend& backend, const grpc::CallbackServerContext& context,
    const grpc::ByteBuffer& request) {
  auto* download = new Download(backend);
  download->Start(context, request);
  return download;
}

}  // namespace tensord::rpc
