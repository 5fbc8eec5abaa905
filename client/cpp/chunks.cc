#include "client/cpp/chunks.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr size_t kChunkBytes = size_t{1} << 20;

// A chunk's message is this tag, a length and the bytes, in either direction.
constexpr uint8_t kChunkTag = v1::UploadRequest::kChunkFieldNumber << 3 | 2;
static_assert(int{v1::UploadRequest::kChunkFieldNumber} == v1::DownloadResponse::kChunkFieldNumber);

// Copies, since gRPC may hold on to the bytes of a call that has missed its deadline.
grpc::ByteBuffer SerializeChunk(std::span<const std::byte> chunk) {
  std::array<uint8_t, 6> prefix = {kChunkTag};
  const uint8_t* end = CodedOutputStream::WriteVarint32ToArray(chunk.size(), &prefix[1]);
  const std::array slices = {grpc::Slice(prefix.data(), end - prefix.data()),
                             grpc::Slice(chunk.data(), chunk.size())};
  return {slices.data(), slices.size()};
}

// Returns the chunk's size, or nothing if the message is not a chunk.
std::optional<size_t> ParseChunk(grpc::ByteBuffer& buffer, std::span<std::byte> to) {
  grpc::ProtoBufferReader reader(&buffer);
  CodedInputStream input(&reader);
  if (input.ReadTag() != kChunkTag) return std::nullopt;
  int size = 0;
  if (!input.ReadVarintSizeAsInt(&size) || std::cmp_greater(size, to.size()) ||
      (size > 0 && !input.ReadRaw(to.data(), size))) {
    ThrowMalformed("a chunk that does not fit its tensor");
  }
  return size;
}

grpc::ByteBuffer SerializeHeader(const v1::UploadHeader& header) {
  v1::UploadRequest request;
  *request.mutable_header() = header;
  return Serialize(request);
}

// For a message that is no chunk. Throws if it is an error.
TensorType ParseType(const RawCall& call, grpc::ByteBuffer& message) {
  v1::DownloadResponse response;
  Parse(message, response);
  if (response.has_error()) call.Throw(FromWire(response.error()));
  return TypeOf(response.type());
}

}  // namespace

void Uploader::Open(Deadline deadline) {
  header_.set_attempt(header_.attempt() + 1);
  call_.emplace(link_.connection, &link_.fate, "Upload",
                header_.reserve() ? Deadline::max() : deadline);
  open_ = call_->Write(SerializeHeader(header_), false, deadline);
  if (!open_ || (header_.attempt() == 1 && !header_.reserve())) return;
  const std::optional<std::string> count = call_->ReadHeader("tensord-received", deadline);
  open_ = count.has_value();
  if (open_) std::from_chars(count->data(), count->data() + count->size(), received_);
}

void Uploader::Reserve(Deadline deadline) {
  header_.set_reserve(true);
  const auto attempt = [&] {
    Open(deadline);
    if (open_) return;
    call_->Finish();
    ThrowMalformed("no reservation for an upload");
  };
  Patience patience = link_.NewPatience();
  link_.Repeat(attempt, patience, deadline);
}

void Uploader::Send(std::span<const std::byte> from, Deadline deadline, const Progress& progress) {
  Patience patience = header_.reserve() ? link_.EndlessPatience() : link_.NewPatience();
  bool is_opened = header_.reserve();
  const auto attempt = [&] {
    const size_t before = received_;
    if (!std::exchange(is_opened, false)) Open(deadline);
    if (received_ > from.size()) ThrowMalformed("more bytes received than an upload has");
    if (received_ > before) patience.Renew();
    // With nothing left, an empty chunk ends the call.
    for (size_t done = received_; open_;) {
      const auto chunk = from.subspan(done, std::min(kChunkBytes, from.size() - done));
      done += chunk.size();
      open_ = call_->Write(SerializeChunk(chunk), done == from.size());
      if (open_ && progress) progress(done, from.size());
      if (done == from.size()) break;
    }
    v1::UploadResponse response;
    call_->FinishWith(response);
  };
  link_.Repeat(attempt, patience, deadline);
}

void Download(Link& link, v1::DownloadRequest request, std::span<std::byte> to, Deadline deadline,
              const Progress& progress) {
  Patience patience = link.NewPatience();
  const auto attempt = [&] {
    RawCall call(link.connection, &link.fate, "Download", deadline);
    call.Write(Serialize(request), true);
    for (grpc::ByteBuffer message; call.Read(message);) {
      if (const std::optional<size_t> size = ParseChunk(message, to.subspan(request.offset()))) {
        request.set_offset(request.offset() + *size);
        if (progress) progress(request.offset(), to.size());
        patience.Renew();
      } else {
        ParseType(call, message);
      }
    }
    call.Finish();
  };
  link.Repeat(attempt, patience, deadline);
  if (request.offset() != to.size()) ThrowMalformed("too few bytes for a tensor");
}

TensorType DownloadType(Link& link, const v1::DownloadRequest& request, Deadline deadline) {
  TensorType type;
  const auto attempt = [&] {
    RawCall call(link.connection, &link.fate, "Download", deadline);
    call.Write(Serialize(request), true);
    grpc::ByteBuffer first;
    if (!call.Read(first)) {
      call.Finish();
      ThrowMalformed("no answer");
    }
    type = ParseType(call, first);
  };
  Patience patience = link.NewPatience();
  link.Repeat(attempt, patience, deadline);
  return type;
}

}  // namespace tensord::client
