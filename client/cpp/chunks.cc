#include "client/cpp/chunks.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>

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

Uploader::Uploader(const Connection& connection, Fate& fate, const v1::UploadHeader& header,
                   Deadline deadline)
    : call_(connection, &fate, "Upload", header.reserve() ? Deadline::max() : deadline),
      open_(call_.Write(SerializeHeader(header), false, deadline)) {
  if (!header.reserve() || (open_ && call_.ReadHeader("tensord-reserved", deadline))) return;
  call_.Finish();
  ThrowMalformed("no reservation for an upload");
}

void Uploader::Send(std::span<const std::byte> from, const Progress& progress) {
  for (size_t done = 0; open_ && done < from.size();) {
    const auto chunk = from.subspan(done, std::min(kChunkBytes, from.size() - done));
    done += chunk.size();
    open_ = call_.Write(SerializeChunk(chunk), done == from.size());
    if (open_ && progress) progress(done, from.size());
  }
  v1::UploadResponse response;
  call_.FinishWith(response);
}

void Download(const Connection& connection, Fate& fate, const v1::DownloadRequest& request,
              std::span<std::byte> to, Deadline deadline, const Progress& progress) {
  RawCall call(connection, &fate, "Download", deadline);
  call.Write(Serialize(request), true);
  size_t done = 0;
  for (grpc::ByteBuffer message; call.Read(message);) {
    if (const std::optional<size_t> size = ParseChunk(message, to.subspan(done))) {
      done += *size;
      if (progress) progress(done, to.size());
    } else {
      ParseType(call, message);
    }
  }
  call.Finish();
  if (done != to.size()) ThrowMalformed("too few bytes for a tensor");
}

TensorType DownloadType(const Connection& connection, Fate& fate,
                        const v1::DownloadRequest& request, Deadline deadline) {
  RawCall call(connection, &fate, "Download", deadline);
  call.Write(Serialize(request), true);
  if (grpc::ByteBuffer first; call.Read(first)) return ParseType(call, first);
  call.Finish();
  ThrowMalformed("no answer");
}

}  // namespace tensord::client
