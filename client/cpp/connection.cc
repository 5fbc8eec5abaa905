#include "client/cpp/connection.h"

#include <fmt/format.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>

#include "client/cpp/raw_call.h"
#include "client/cpp/wire.h"
#include "tensord/tensor.h"

namespace tensord::client {
namespace {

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
  tls.pem_cert_chain = endpoint.client_certificate;
  tls.pem_private_key = endpoint.client_key;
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
  if (method.starts_with('/')) return std::string(method);
  const bool has_service = method.find('/') != std::string_view::npos;
  return fmt::format("/tensord.v1.{}{}", has_service ? "" : "TensorService/", method);
}

bool IsDrain(const grpc::Status& status) {
  return status.error_message() == "the daemon is shutting down";
}

bool IsReset(std::string_view message) {
  return message.find("RST_STREAM") != std::string_view::npos;
}

bool IsCut(const grpc::Status& status) {
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
      return !IsDrain(status);
    case grpc::UNKNOWN:
    case grpc::CANCELLED:
      return true;
    case grpc::INTERNAL:
      return IsReset(status.error_message());
    default:
      return false;
  }
}

Connection::Connection(const ConnectOptions& options, const Config& config)
    : endpoint_(options, config),
      route_(fmt::format("{:016x}", RandomSeed())),
      channel_(OpenChannel(endpoint_)) {}

void Connection::Identify(grpc::ClientContext& context) const {
  if (!endpoint_.token.empty()) context.AddMetadata("authorization", "Bearer " + endpoint_.token);
  context.AddMetadata("tensord-route", route_);
}

Error Connection::ToError(const grpc::Status& status) const {
  const auto code =
      IsCut(status) ? ErrorCode::kUnavailable : static_cast<ErrorCode>(status.error_code());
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
      if (IsDrain(status)) {
        return error(fmt::format("the daemon at {} is shutting down", address()));
      }
      return error(
          fmt::format("cannot reach a daemon at {} {} TLS; is tensord running there{}? ({})",
                      address(), endpoint_.tls ? "with" : "without",
                      endpoint_.tls ? ", and does each side trust the other's certificate" : "",
                      status.error_message()));
    case ErrorCode::kDeadlineExceeded:
      return error(fmt::format("the daemon at {} did not answer in time", address()));
    case ErrorCode::kDataLoss:
      return DeviceLost(status.error_message());
    default:
      return error(status.ok() ? "the daemon ended the call" : status.error_message());
  }
}

Error Connection::Timeout() const { return ToError({grpc::StatusCode::DEADLINE_EXCEEDED, ""}); }

void Connection::Call(std::string_view method, const google::protobuf::MessageLite& request,
                      google::protobuf::MessageLite& response, Deadline deadline,
                      Fate* fate) const {
  RawCall call(*this, fate, method, deadline);
  call.Write(Serialize(request), true);
  call.FinishWith(response);
}

}  // namespace tensord::client
