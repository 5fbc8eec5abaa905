#include "server/rpc/server.h"

#include <fmt/format.h>
#include <grpcpp/grpcpp.h>

#include <array>

#include "absl/synchronization/mutex.h"
#include "server/rpc/grpc_log.h"
#include "server/rpc/service.h"
#include "server/rpc/tls.h"

namespace tensord::rpc {
namespace {

// A peer that has vanished without closing its connection is noticed within twice this.
constexpr int kPingMs = 30'000;
// What a stream may have in flight: enough for 10 Gbit/s at 6 ms.
constexpr int kWindowBytes = 8 << 20;
// How long calls that no drain waits for, such as a health watch, get to end by themselves.
constexpr auto kFarewell = std::chrono::milliseconds(100);

void Configure(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Or two daemons would silently share a port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingMs);
  // gRPC's own estimate lets a fast client queue up a hundred megabytes of an upload.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kWindowBytes);
  // Idle clients ping to keep proxies from cutting their streams. Both sides may, however often.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(runtime::Runtime& runtime, names::Registry& names, const Options& options)
      : metrics_(runtime),
        rings_(options.shared_memory),
        backend_{runtime, names, gate_, metrics_, rings_, options.optimize},
        services_{CreateTensorService(backend_), CreateNameService(backend_),
                  CreateProfileService(backend_), CreateAdminService(backend_)},
        reflection_(CreateReflectionService(gate_)) {}

  absl::Status Listen(const Options& options) {
    // Debian's Abseil tracks the order of every lock that gRPC takes, behind one global lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    AdoptGrpcLog();
    gate_.SetGrants(options.grants);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    Configure(builder);
    if (!options.certificates.chain.empty()) {
      tls_ = std::make_shared<TlsCredentials>(options.certificates);
    }
    builder.AddListeningPort(options.address, tls_ ? tls_ : grpc::InsecureServerCredentials(),
                             &port_);
    for (const auto& service : services_) builder.RegisterService(service.get());
    builder.RegisterCallbackGenericService(reflection_.get());
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(
          fmt::format("cannot listen on {}: it is busy, or the address is not this machine's",
                      options.address));
    }
    server_->GetHealthCheckService()->SetServingStatus("tensord.v1.TensorService", true);
    const auto metrics_port = metrics_.Serve(options.metrics_address);
    if (metrics_port.ok()) metrics_port_ = *metrics_port;
    return metrics_port.status();
  }

  int port() const override { return port_; }
  int metrics_port() const override { return metrics_port_; }

  void SetAccess(std::vector<Grant> grants, const Certificates& certificates) override {
    if (tls_) tls_->Replace(certificates);
    gate_.SetGrants(std::move(grants));
  }

  bool Drain(const absl::Status& why, std::chrono::milliseconds patience) override {
    server_->GetHealthCheckService()->Shutdown();
    return gate_.Drain(why, std::chrono::steady_clock::now() + patience);
  }

  void Stop() override { server_->Shutdown(std::chrono::system_clock::now() + kFarewell); }

 private:
  Gate gate_;
  Metrics metrics_;
  Rings rings_;
  Backend backend_;
  std::array<std::unique_ptr<grpc::Service>, 4> services_;
  std::unique_ptr<grpc::CallbackGenericService> reflection_;
  std::shared_ptr<TlsCredentials> tls_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
  int metrics_port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(runtime::Runtime& runtime,
                                                      names::Registry& names,
                                                      const Options& options) {
  auto server = std::make_unique<GrpcServer>(runtime, names, options);
  if (absl::Status status = server->Listen(options); !status.ok()) return status;
  return server;
}

}  // namespace tensord::rpc
