#include "client/cpp/chunks.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "client/cpp/ring.h"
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

bool WantsRing(const Link& link, size_t bytes) {
  return link.shares_memory && bytes >= Ring::kLeastBytes;
}

// Of the bytes from `start` to `total`. False if the ring broke.
bool MoveByRing(Link& link, const std::string& offer, size_t start, size_t total, Deadline deadline,
                const Progress& progress, const std::function<bool(Ring&)>& move) {
  size_t told = 0;
  Ring ring([&](size_t done) {
    link.fate.Check();
    if (Clock::now() > deadline) throw link.connection.Timeout();
    if (std::exchange(told, done) != done && progress) progress(start + done, total);
  });
  const bool moved = ring.Join(offer) && move(ring);
  if (moved) link.has_shared_memory = true;
  // A cut closes the socket too.
  if (ring.is_out_of_reach() && !link.has_shared_memory) link.shares_memory = false;
  return moved;
}

// False if nothing has come, and chunks must bring it.
bool DownloadByRing(RawCall& call, Link& link, const std::string& offer, size_t start,
                    std::span<std::byte> to, Deadline deadline, const Progress& progress) {
  const auto receive = [&](Ring& ring) { return ring.Receive(to.subspan(start)); };
  if (!MoveByRing(link, offer, start, to.size(), deadline, progress, receive)) return false;
  for (grpc::ByteBuffer type; call.Read(type);) continue;
  call.Finish();
  return true;
}

}  // namespace

Uploader::Uploader(Link& link, v1::UploadHeader header) : link_(link), header_(std::move(header)) {
  header_.set_ring(WantsRing(link, TypeOf(header_.type()).nbytes()));
}

void Uploader::Open(Deadline deadline) {
  header_.set_attempt(header_.attempt() + 1);
  call_.emplace(link_.connection, &link_.fate, "Upload",
                header_.reserve() ? Deadline::max() : deadline);
  open_ = call_->Write(SerializeHeader(header_), false, deadline);
  if (!open_ || (header_.attempt() == 1 && !header_.reserve() && !header_.ring())) return;
  const auto count =
      call_->ReadHeaders(deadline) ? call_->Header("tensord-received") : std::nullopt;
  open_ = count.has_value();
  if (!open_) return;
  std::from_chars(count->data(), count->data() + count->size(), received_);
  ring_offer_ = call_->Header(Ring::kHeader);
}

void Uploader::Repeat(const std::function<void()>& attempt, Patience& patience, Deadline deadline) {
  const auto attempt_or_ask = [&] {
    try {
      attempt();
    } catch (const Cut& cut) {
      if (!IsReset(cut.what()) || !HasEnded(deadline)) throw;
    }
  };
  link_.Repeat(attempt_or_ask, patience, deadline);
}

bool Uploader::HasEnded(Deadline deadline) {
  header_.set_attempt(header_.attempt() + 1);
  header_.set_ring(false);
  v1::UploadRequest request;
  *request.mutable_header() = header_;
  try {
    link_.connection.Call<v1::UploadResponse>("Upload", request, deadline, &link_.fate);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kFailedPrecondition) throw;
    return false;
  }
  return true;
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
  Repeat(attempt, patience, deadline);
}

void Uploader::Send(std::span<const std::byte> from, Deadline deadline, const Progress& progress) {
  Patience patience = header_.reserve() ? link_.EndlessPatience() : link_.NewPatience();
  bool is_opened = header_.reserve();
  const auto attempt = [&] {
    const size_t before = received_;
    if (!std::exchange(is_opened, false)) Open(deadline);
    if (const auto offer = std::exchange(ring_offer_, std::nullopt);
        offer && received_ <= from.size()) {
      header_.set_ring(false);
      const auto send = [&](Ring& ring) { return ring.Send(from.subspan(received_)); };
      if (MoveByRing(link_, *offer, received_, from.size(), deadline, progress, send)) {
        received_ = from.size();
      } else {
        Open(deadline);
      }
    }
    if (received_ > from.size()) ThrowMalformed("more bytes received than an upload has");
    if (received_ > before) patience.Renew();
    // With nothing left, an empty chunk ends the call.
    for (size_t done = received_; open_;) {
      const auto chunk = from.subspan(done, std::min(kChunkBytes, from.size() - done));
      done += chunk.size();
      open_ = call_->Write(SerializeChunk(chunk), done == from.size());
      if (open_ && progress && !chunk.empty()) progress(done, from.size());
      if (done == from.size()) break;
    }
    v1::UploadResponse response;
    call_->FinishWith(response);
  };
  Repeat(attempt, patience, deadline);
}

void Download(Link& link, v1::DownloadRequest request, std::span<std::byte> to, Deadline deadline,
              const Progress& progress) {
  request.set_ring(WantsRing(link, to.size()));
  Patience patience = link.NewPatience();
  const auto attempt = [&] {
    RawCall call(link.connection, &link.fate, "Download", deadline);
    call.Write(Serialize(request), true);
    if (const auto offer = request.ring() && call.ReadHeaders(deadline) ? call.Header(Ring::kHeader)
                                                                        : std::nullopt) {
      request.set_ring(false);
      if (DownloadByRing(call, link, *offer, request.offset(), to, deadline, progress)) {
        request.set_offset(to.size());
      }
      return;
    }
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
  const bool wanted_ring = request.ring();
  link.Repeat(attempt, patience, deadline);
  if (wanted_ring && request.offset() < to.size()) link.Repeat(attempt, patience, deadline);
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
