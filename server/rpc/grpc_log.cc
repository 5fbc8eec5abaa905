#include "server/rpc/grpc_log.h"

#include <grpc/support/log.h>
#include <grpcpp/version_info.h>
#include <spdlog/spdlog.h>

// From this release on, gRPC logs through Abseil.
#if GRPC_CPP_VERSION_MINOR >= 65
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#endif

namespace tensord::rpc {
namespace {

void LogForGrpc(bool is_error, std::string_view message) {
  spdlog::log(is_error ? spdlog::level::warn : spdlog::level::info, "gRPC: {}", message);
}

}  // namespace

#if GRPC_CPP_VERSION_MINOR >= 65
void AdoptGrpcLog() {
  struct Sink final : absl::LogSink {
    Sink() {
      absl::InitializeLog();
      absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
      absl::AddLogSink(this);
    }
    void Send(const absl::LogEntry& entry) override {
      LogForGrpc(entry.log_severity() >= absl::LogSeverity::kError, entry.text_message());
    }
  };
  [[maybe_unused]] static const auto* const kSink = new Sink;
}
#else
void AdoptGrpcLog() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogForGrpc(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
}
#endif

}  // namespace tensord::rpc
