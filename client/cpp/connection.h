#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "client/cpp/endpoint.h"
#include "client/cpp/fate.h"
#include "tensord/error.h"
#include "tensord/v1/service.pb.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace tensord::client {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
using Progress = std::function<void(size_t done_bytes, size_t total_bytes)>;

Deadline After(std::optional<std::chrono::milliseconds> timeout);
// On the clock that gRPC takes.
std::chrono::system_clock::time_point ToSystemTime(Deadline deadline);

// Such as "/tensord.v1.TensorService/GetInfo". Another service's method is "NameService/Lookup".
std::string MethodPath(std::string_view method);

bool IsDrain(const grpc::Status& status);
// So a proxy ends a call that can still send, when the daemon has: the status may be lost.
bool IsReset(std::string_view message);
// Whether the connection failed, rather than the daemon having its say.
bool IsCut(const grpc::Status& status);

// A channel to one daemon, and its unary calls. Thread-safe.
class Connection {
 public:
  explicit Connection(const ConnectOptions& options, const Config& config = Config::Load());

  const std::string& address() const { return endpoint_.address; }
  bool is_local() const { return endpoint_.loopback; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Adds the token and the routing key.
  void Identify(grpc::ClientContext& context) const;
  // Says what to do about it, where that is known.
  Error ToError(const grpc::Status& status) const;
  // For a deadline that has passed.
  Error Timeout() const;

  // A call of a session shares its fate.
  template <typename Response>
  Response Call(std::string_view method, const google::protobuf::MessageLite& request,
                Deadline deadline, Fate* fate = nullptr) const {
    Response response;
    Call(method, request, response, deadline, fate);
    return response;
  }

 private:
  void Call(std::string_view method, const google::protobuf::MessageLite& request,
            google::protobuf::MessageLite& response, Deadline deadline, Fate* fate) const;

  Endpoint endpoint_;
  std::string route_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace tensord::client
