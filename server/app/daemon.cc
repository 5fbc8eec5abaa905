#include "server/app/daemon.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <thread>

#include "absl/strings/match.h"
#include "server/app/access.h"
#include "server/app/certificates.h"
#include "server/app/host.h"
#include "server/app/signals.h"
#include "server/app/token_file.h"
#include "server/app/unix_socket.h"
#include "server/graph/error.h"
#include "server/oracle/lstm.h"
#include "server/rpc/program_codec.h"
#include "server/rpc/server.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace tensord::app {
namespace {

// gRPC allocates and frees a megabyte for every chunk. By default glibc hands each back to the
// system, and faulting the pages in again halves the speed of a transfer.
void KeepHeapPages() {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

absl::StatusOr<oracle::PredictorFactory> ChoosePredictor(const std::string& name) {
  if (absl::EqualsIgnoreCase(name, "off")) return oracle::PredictorFactory();
  if (absl::EqualsIgnoreCase(name, "table")) return {oracle::MakeTablePredictor};
  auto learned = oracle::LoadLstm(name);
  if (learned.ok()) return learned;
  return graph::WithContext(learned.status(),
                            fmt::format("--predictor takes table, off or a file; {}", name));
}

absl::StatusOr<std::unique_ptr<rpc::Server>> Listen(const Config& config, runtime::Runtime& runtime,
                                                    names::Registry& names,
                                                    const rpc::Server::Options& options) {
  if (!config.listen.is_socket()) return rpc::Server::Start(runtime, names, options);
  absl::StatusOr<std::unique_ptr<rpc::Server>> server;
  absl::Status status = ListenOnSocket(config.listen.socket, config.socket_mode, [&] {
    server = rpc::Server::Start(runtime, names, options);
    return server.status();
  });
  if (!status.ok()) return status;
  return server;
}

bool Drain(rpc::Server& server, std::chrono::milliseconds patience) {
  spdlog::info("draining");
  if (server.Drain(absl::UnavailableError("the daemon is shutting down"), patience)) return true;
  spdlog::warn("work is still running after {} ms; stopping anyway", patience.count());
  return false;
}

// Only a new process can use a lost device. This one stays for a moment, so that probes and clients
// hear why it is going.
bool AnnounceLoss(rpc::Server& server, const absl::Status& loss) {
  constexpr auto kNotice = std::chrono::seconds(2);
  const auto end = std::chrono::steady_clock::now() + kNotice;
  spdlog::error("{}", std::string(loss.message()));
  const bool drained = server.Drain(loss, kNotice);
  std::this_thread::sleep_until(end);
  return drained;
}

// Unwinding would free nothing that the system does not, and would wait for any running kernel and,
// for two seconds, for the metrics library's thread.
[[noreturn]] void Exit(int code) {
#ifdef __SANITIZE_ADDRESS__
  __lsan_do_leak_check();
#endif
  std::_Exit(code);
}

void LogHardware(const runtime::Machine& machine) {
  for (const auto& [name, reason] : machine.passed_over()) {
    spdlog::info("passed over {}: {}", name, reason);
  }
  for (const runtime::Engine& engine : machine.engines()) {
    spdlog::info("{}: {}, {} MiB for tensors{}", engine.info().name, engine.info().description,
                 engine.pool().limit_bytes() >> 20, engine.is_default() ? ", a default" : "");
  }
}

}  // namespace

absl::Status Serve(const Config& config, const Backends& backends) {
  CatchSignals();
  KeepHeapPages();
  const auto certificates = ReadCertificates(config);
  if (!certificates.ok()) return certificates.status();
  rpc::Server::Options options = {.address = config.listen.ToString(),
                                  .metrics_address = config.metrics_listen.ToString(),
                                  .certificates = *certificates,
                                  .optimize = !config.no_optimize,
                                  .shared_memory = !config.no_shared_memory};

  const auto predictor = ChoosePredictor(config.predictor);
  if (!predictor.ok()) return predictor.status();

  std::optional<names::StateDirectory> state;
  if (!config.state_dir.empty()) {
    auto opened = names::StateDirectory::Open(config.state_dir);
    if (!opened.ok()) return opened.status();
    state.emplace(*std::move(opened));
  }

  auto workers =
      std::make_unique<kernels::ThreadPool>(config.threads > 0 ? config.threads : UsableCores());
  auto hardware = OpenDevices(config, backends, *workers);
  if (!hardware.ok()) return hardware.status();
  runtime::Runtime runtime({config.lease, config.max_sessions, *predictor}, std::move(workers),
                           *std::move(hardware));
  OwnToken token;
  names::Registry names(runtime, std::move(state), rpc::WireProgramCodec());
  options.grants = EnrolTenants(config, token, runtime, names);
  names.Settle();
  const runtime::Machine& machine = runtime.machine();
  machine.lost().Then(AskToStop);
  const auto started = Listen(config, runtime, names, options);
  if (!started.ok()) return started.status();
  rpc::Server& server = **started;
  const Address bound = {config.listen.host, server.port(), config.listen.socket};
  const Address metrics = {config.metrics_listen.host, server.metrics_port()};
  if (absl::Status status = token.Publish(config, bound); !status.ok()) return status;

  LogHardware(machine);
  fmt::print("tensord ready grpc={} metrics={} devices={}\n", bound.ToString(), metrics.ToString(),
             fmt::join(machine.hardware_names(), ","));
  std::fflush(stdout);

  while (AwaitRequest(config.exit_with_stdin) == Request::kReload) {
    Reload(config, token, runtime, names, server);
  }
  const bool drained = machine.lost().passed() ? AnnounceLoss(server, machine.lost().status())
                                               : Drain(server, config.drain);
  // While the port is still ours, so that its files cannot be a successor's.
  token.Withdraw();
  if (drained) server.Stop();
  Exit(machine.lost().passed() ? EXIT_FAILURE : EXIT_SUCCESS);
}

}  // namespace tensord::app
