#include <fmt/format.h>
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

bool LacksMemory(const absl::StatusOr<runtime::BatchResult>& result) {
  if (!result.ok()) return false;
  const auto* cause = std::get_if<runtime::CausePtr>(&result->outputs[0].value);
  return cause != nullptr && absl::IsResourceExhausted((*cause)->status);
}

absl::Status CheckOffset(uint64_t offset, const ir::TensorType& type) {
  if (std::cmp_less_equal(offset, type.bytes()) && offset % SizeOf(type.dtype) == 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      fmt::format("no element of {} starts at byte {}", ir::ToString(type), offset));
}

// It holds the tensor itself, so releasing or updating the handle meanwhile changes nothing.
class Download final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
 public:
  Download(const Backend& backend, grpc::CallbackServerContext& context)
      : backend_(backend), context_(context) {}

  void Start(const grpc::ByteBuffer& bytes) {
    auto ticket = backend_.gate.Admit(context_);
    if (!ticket.ok()) return End(ticket.status());
    ticket_ = *std::move(ticket);
    v1::DownloadRequest request;
    if (!Consume(bytes, request)) return End(absl::InvalidArgumentError("not a DownloadRequest"));
    auto held = backend_.runtime.Hold(ticket_->tenant, request.session());
    if (!held.ok()) return End(held.status());
    held_ = *std::move(held);
    offset_ = request.offset();
    wants_ring_ = request.ring();
    Ask({request.handle(), runtime::Batch::Want::kTensor});
  }

 private:
  struct Chunk {
    grpc::Slice bytes;
    kernels::Fence filled;
  };

  // With no memory for a dense copy, it reads the tensor as it lies.
  void Ask(runtime::Batch::Output output) {
    held_.session->Execute(
        {.stream = std::nullopt, .outputs = {output}},
        [this, output](absl::StatusOr<runtime::BatchResult> result) {
          if (output.want == runtime::Batch::Want::kTensor && LacksMemory(result)) {
            return Ask({output.handle, runtime::Batch::Want::kStrided});
          }
          Begin(std::move(result));
        },
        {cancelled_});
  }

  void Begin(absl::StatusOr<runtime::BatchResult> result) {
    if (!result.ok()) return End(result.status());
    v1::DownloadResponse first;
    if (auto* tensor = std::get_if<runtime::Tensor>(&result->outputs[0].value)) {
      if (absl::Status status = CheckOffset(offset_, tensor->type); !status.ok())
        return End(status);
      auto charge = runtime::Charge::Take(held_.session->owner(), runtime::Counter::kUnreadBytes,
                                          std::min(2 * kChunkBytes, tensor->type.bytes()),
                                          runtime::Quota::kReserveBytes);
      if (!charge.ok()) return End(charge.status());
      chunks_ = *std::move(charge);
      Encode(tensor->type, *first.mutable_type());
      reader_.emplace(held_.session->StartReading(std::move(*tensor)));
      reader_->Skip(static_cast<int64_t>(offset_));
      if (wants_ring_ && OfferRing()) {
        message_ = Serialize(first);
        return StartWrite(&message_);
      }
    } else {
      Encode(*std::get<runtime::CausePtr>(result->outputs[0].value), *first.mutable_error());
    }
    Send(Serialize(first));
  }

  bool OfferRing() {
    const auto transfer = [this](Ring& ring) {
      return ring.Send(reader_->bytes_left(), [this](std::span<std::byte> piece) {
        absl::Status status = reader_->Read(piece).Wait();
        status.Update(held_.session->ended());
        return status;
      });
    };
    const kernels::Fence ended = kernels::Fence::Pending();
    if (!backend_.rings.Offer(context_, *held_.session, cancelled_, transfer,
                              [ended](const absl::Status& status) { ended.Signal(status); })) {
      return false;
    }
    ring_ended_ = ended;
    return true;
  }

  // The device fills one chunk while the one before goes out.
  void Send(const grpc::ByteBuffer& message) {
    message_ = message;
    next_.reset();
    if (reader_ && reader_->bytes_left() > 0) ReadChunk();
    StartWrite(&message_);
  }

  void OnWriteDone(bool ok) override {
    if (ring_ended_)
      return kernels::Fence(*ring_ended_).Then([this] { End(ring_ended_->status()); });
    if (!next_) return End(ok ? absl::OkStatus() : absl::CancelledError());
    kernels::Fence(next_->filled).Then([this, ok] {
      absl::Status status = ok ? held_.session->ended() : absl::CancelledError();
      status.Update(next_->filled.status());
      status.ok() ? Send({&next_->bytes, 1}) : End(status);
    });
  }

  // Reads from the device straight into the message's bytes.
  void ReadChunk() {
    using google::protobuf::io::CodedOutputStream;
    const auto length = static_cast<uint32_t>(std::min(kChunkBytes, reader_->bytes_left()));
    grpc::Slice slice(1 + CodedOutputStream::VarintSize32(length) + length);
    // A short slice holds its bytes in itself, so it must be in its place first.
    Chunk& chunk = next_.emplace(Chunk{std::move(slice)});
    auto* out = const_cast<uint8_t*>(chunk.bytes.begin());
    out = CodedOutputStream::WriteVarint32ToArray(
        length, CodedOutputStream::WriteTagToArray(kChunkTag, out));
    chunk.filled = reader_->Read(std::as_writable_bytes(std::span(out, length)));
  }

  void End(const absl::Status& status) {
    // A client that has seen the end may count on updating the tensor in place.
    reader_.reset();
    chunks_ = {};
    Finish(ToGrpc(status));
  }

  void OnCancel() override {
    held_.lease.reset();
    cancelled_.Signal();
  }
  void OnDone() override { delete this; }

  const Backend& backend_;
  grpc::CallbackServerContext& context_;
  Gate::Ticket ticket_;
  runtime::Runtime::Held held_;
  uint64_t offset_ = 0;
  bool wants_ring_ = false;
  std::optional<kernels::Fence> ring_ended_;
  const kernels::Fence cancelled_ = kernels::Fence::Pending();
  std::optional<runtime::TensorReader> reader_;
  runtime::Charge chunks_;
  grpc::ByteBuffer message_;
  std::optional<Chunk> next_;
};

}  // namespace

grpc::ServerWriteReactor<grpc::ByteBuffer>* StartDownload(const Backend& backend,
                                                          grpc::CallbackServerContext& context,
                                                          const grpc::ByteBuffer& request) {
  auto* download = new Download(backend, context);
  download->Start(request);
  return download;
}

}  // namespace tensord::rpc
