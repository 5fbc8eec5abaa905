#include "tensord/daemon.h"

#include <google/protobuf/wrappers.pb.h>

#include "client/cpp/connection.h"
#include "client/cpp/wire.h"

namespace tensord {

Daemon::Daemon(const ConnectOptions& options)
    : connection_(std::make_shared<client::Connection>(options)),
      timeout_(options.connect_timeout) {}

const std::string& Daemon::address() const { return connection_->address(); }

// These wrappers have the health service's wire format. Its own messages would clash with a copy of
// them in the user's program.
bool Daemon::IsServing() const {
  constexpr int kServing = 1;
  const auto status = connection_->Call<google::protobuf::Int32Value>(
      "/grpc.health.v1.Health/Check", google::protobuf::StringValue(), client::After(timeout_));
  return status.value() == kServing;
}

DaemonInfo Daemon::Info() const {
  const auto response = connection_->Call<v1::GetInfoResponse>("GetInfo", v1::GetInfoRequest(),
                                                               client::After(timeout_));
  const v1::Limits& limits = response.limits();
  DaemonInfo info = {.version = response.version(),
                     .auto_is_default = response.auto_is_default(),
                     .limits = {{"max_rank", limits.max_rank()},
                                {"max_ops_per_batch", limits.max_ops_per_batch()},
                                {"max_operands_per_op", limits.max_operands_per_op()},
                                {"max_outputs_per_batch", limits.max_outputs_per_batch()},
                                {"max_handles_per_session", limits.max_handles_per_session()},
                                {"max_sessions", limits.max_sessions()},
                                {"max_message_bytes", limits.max_message_bytes()},
                                {"max_fetch_bytes", limits.max_fetch_bytes()},
                                {"max_lease_ms", limits.max_lease_ms()},
                                {"max_streams", limits.max_streams()}},
                     .default_lease = std::chrono::milliseconds(response.default_lease_ms())};
  for (const v1::DeviceInfo& device : response.devices()) {
    info.devices.push_back({device.name(), device.description(), device.memory_limit_bytes(),
                            std::nullopt, device.is_default()});
    if (device.has_memory_used_bytes()) {
      info.devices.back().memory_used_bytes = device.memory_used_bytes();
    }
  }
  for (const v1::PassedOver& passed : response.passed_over()) {
    info.passed_over.push_back({passed.name(), passed.reason()});
  }
  return info;
}

std::vector<OpInfo> Daemon::Ops() const {
  const auto response = connection_->Call<v1::ListOpsResponse>("ListOps", v1::ListOpsRequest(),
                                                               client::After(timeout_));
  std::vector<OpInfo> ops;
  ops.reserve(response.ops_size());
  for (const v1::OpInfo& op : response.ops()) ops.push_back(client::FromWire(op));
  return ops;
}

Statistics Daemon::Stats() const {
  const auto response = connection_->Call<v1::GetStatsResponse>("GetStats", v1::GetStatsRequest(),
                                                                client::After(timeout_));
  return client::FromWire(response);
}

}  // namespace tensord
