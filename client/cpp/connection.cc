#include "client/cpp/connection.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>

#include "client/cpp/wire.h"
#include "tensord/tensor.h"

namespace tensord::client {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr size_t kChunkBytes = size_t{1} << 20;

// A chunk's message is this tag, a length and the bytes, in either direction.
constexpr uint8_t kChunkTag = v1::UploadRequest::kChunkFieldNumber << 3 | 2;
static_assert(int{v1::UploadRequest::kChunkFieldNumber} == v1::DownloadResponse::kChunkFieldNumber);

grpc::ByteBuffer Serialize(const MessageLite& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

void Parse(grpc::ByteBuffer& buffer, MessageLite& message) {
  grpc::ProtoBufferReader reader(&buffer);
  if (!message.ParseFromZeroCopyStream(&reader)) ThrowMalformed("a message that does not parse");
}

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

// One call of any kind, on serialized messages and the calling thread.
class RawCall {
 public:
  RawCall(const Connection& connection, std::string_view method, Deadline deadline)
      : connection_(connection) {
    connection.Identify(context_);
    context_.set_deadline(ToSystemTime(deadline));
    // The headers then leave with the first message, and starting has no event to wait for.
    context_.set_initial_metadata_corked(true);
    stream_ = grpc::GenericStub(connection.channel())
                  .PrepareCall(&context_, MethodPath(method), &events_);
    stream_->StartCall(nullptr);
  }

  ~RawCall() {
    if (finished_) return;
    context_.TryCancel();
    End();
  }

  // These return false once the call has ended; `Finish` says why.
  bool Write(const grpc::ByteBuffer& message, bool last) {
    stream_->Write(message, last ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions(),
                   this);
    return Wait();
  }

  bool Read(grpc::ByteBuffer& message) {
    stream_->Read(&message, this);
    return Wait();
  }

  void Finish() {
    const grpc::Status status = End();
    if (!status.ok()) throw connection_.ToError(status);
  }

  void FinishWith(MessageLite& response) {
    grpc::ByteBuffer message;
    const bool answered = Read(message);
    Finish();
    if (!answered) ThrowMalformed("no answer");
    Parse(message, response);
  }

 private:
  bool Wait() {
    void* tag = nullptr;
    bool ok = false;
    return events_.Next(&tag, &ok) && ok;
  }

  grpc::Status End() {
    grpc::Status status;
    stream_->Finish(&status, this);
    Wait();
    finished_ = true;
    return status;
  }

  const Connection& connection_;
  grpc::CompletionQueue events_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  bool finished_ = false;
};

std::shared_ptr<grpc::Channel> OpenChannel(const Endpoint& endpoint) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1'000);
  // A session shares neither another's connection nor its back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Retries would keep a copy of what is sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetMaxReceiveMessageSize(256 << 20);
  if (endpoint.loopback) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!endpoint.tls) {
    return grpc::CreateCustomChannel(endpoint.target, grpc::InsecureChannelCredentials(),
                                     arguments);
  }
  if (endpoint.loopback) arguments.SetSslTargetNameOverride(endpoint.host);
  grpc::SslCredentialsOptions tls;
  tls.pem_root_certs = endpoint.root_certificates;
  return grpc::CreateCustomChannel(endpoint.target, grpc::SslCredentials(tls), arguments);
}

}  // namespace

Deadline After(std::optional<std::chrono::milliseconds> timeout) {
  // Longer ones, such as milliseconds::max(), would overflow the clock.
  constexpr std::chrono::years kForever(100);
  if (!timeout || *timeout > kForever) return Deadline::max();
  return Clock::now() + std::max(*timeout, std::chrono::milliseconds(0));
}

std::chrono::system_clock::time_point ToSystemTime(Deadline deadline) {
  using SystemClock = std::chrono::system_clock;
  if (deadline == Deadline::max()) return SystemClock::time_point::max();
  const Deadline now = Clock::now();
  // gRPC rounds up to a millisecond, so the present would still be a wait.
  if (deadline <= now) return {};
  return SystemClock::now() + std::chrono::duration_cast<SystemClock::duration>(deadline - now);
}

std::string MethodPath(std::string_view method) {
  return fmt::format("/tensord.v1.TensorService/{}", method);
}

Connection::Connection(const ConnectOptions& options)
    : endpoint_(options),
      route_(fmt::format("{:016x}", RandomSeed())),
      channel_(OpenChannel(endpoint_)) {}

void Connection::Identify(grpc::ClientContext& context) const {
  if (!endpoint_.token.empty()) context.AddMetadata("authorization", "Bearer " + endpoint_.token);
  context.AddMetadata("tensord-route", route_);
}

Error Connection::ToError(const grpc::Status& status) const {
  const auto code = static_cast<ErrorCode>(status.error_code());
  const auto error = [&](const std::string& message) {
    return Error(code, ErrorKind::kOther, message);
  };
  switch (code) {
    case ErrorCode::kNotFound:
      return {code, ErrorKind::kSessionLost,
              "session lost: its lease ran out, or the daemon restarted; open a new one"};
    case ErrorCode::kUnauthenticated:
      return error(fmt::format("the daemon at {} {}; set TENSORD_TOKEN to its token", address(),
                               endpoint_.token.empty() ? "needs a token" : "refused the token"));
    case ErrorCode::kUnavailable:
      return error(fmt::format("cannot reach a daemon at {} {} TLS; is tensord running there? ({})",
                               address(), endpoint_.tls ? "with" : "without",
                               status.error_message()));
    case ErrorCode::kDeadlineExceeded:
      return error(fmt::format("the daemon at {} did not answer in time", address()));
    default:
      return error(status.ok() ? "the daemon ended the call" : status.error_message());
  }
}

void Connection::Call(std::string_view method, const MessageLite& request, MessageLite& response,
                      Deadline deadline) const {
  RawCall call(*this, method, deadline);
  call.Write(Serialize(request), true);
  call.FinishWith(response);
}

void Connection::Upload(const v1::UploadHeader& header, std::span<const std::byte> from,
                        Deadline deadline, const Progress& progress) const {
  RawCall call(*this, "Upload", deadline);
  v1::UploadRequest first;
  *first.mutable_header() = header;
  bool open = call.Write(Serialize(first), from.empty());
  for (size_t done = 0; open && done < from.size();) {
    const auto chunk = from.subspan(done, std::min(kChunkBytes, from.size() - done));
    done += chunk.size();
    open = call.Write(SerializeChunk(chunk), done == from.size());
    if (open && progress) progress(done, from.size());
  }
  v1::UploadResponse response;
  call.FinishWith(response);
}

void Connection::Download(const v1::DownloadRequest& request, std::span<std::byte> to,
                          Deadline deadline, const Progress& progress) const {
  RawCall call(*this, "Download", deadline);
  call.Write(Serialize(request), true);
  size_t done = 0;
  for (grpc::ByteBuffer message; call.Read(message);) {
    if (const std::optional<size_t> size = ParseChunk(message, to.subspan(done))) {
      done += *size;
      if (progress) progress(done, to.size());
      continue;
    }
    v1::DownloadResponse response;
    Parse(message, response);
    if (response.has_error()) throw FromWire(response.error());
  }
  call.Finish();
  if (done != to.size()) ThrowMalformed("too few bytes for a tensor");
}

}  // namespace tensord::client
