#include "server/app/daemon.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "kernels/ir/check.h"
#include "server/app/host.h"
#include "server/app/tenants.h"
#include "server/app/token_file.h"
#include "server/graph/error.h"
#include "server/oracle/lstm.h"
#include "server/rpc/server.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace tensord::app {
namespace {

namespace fs = std::filesystem;

// A handler, not a blocked mask: libraries start threads before main, and any may get the signal.
int stop_pipe[2];

void AskToStop() { [[maybe_unused]] const auto sent = write(stop_pipe[1], "", 1); }

void OnStopSignal(int /*number*/) {
  // A second one ends the process at once.
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);
  AskToStop();
}

void CatchStopSignals() {
  TENSORD_CHECK(pipe2(stop_pipe, O_CLOEXEC) == 0);
  std::signal(SIGTERM, OnStopSignal);
  std::signal(SIGINT, OnStopSignal);
  std::signal(SIGPIPE, SIG_IGN);
}

void WaitForStop(bool or_end_of_stdin) {
  pollfd watched[] = {{stop_pipe[0], POLLIN}, {or_end_of_stdin ? STDIN_FILENO : -1, POLLIN}};
  while (true) {
    if (poll(watched, 2, -1) <= 0) continue;
    char ignored[256];
    if (watched[0].revents != 0 || read(STDIN_FILENO, ignored, sizeof ignored) <= 0) return;
  }
}

// gRPC allocates and frees a megabyte for every chunk. By default glibc hands each back to the
// system, and faulting the pages in again halves the speed of a transfer.
void KeepHeapPages() {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
}

absl::Status ReadPem(const std::string& path, std::string& text) {
  if (path.empty()) return absl::OkStatus();
  std::ostringstream contents;
  if (!(contents << std::ifstream(path).rdbuf())) {
    return absl::InvalidArgumentError(fmt::format("{} is missing, unreadable or empty", path));
  }
  text = contents.str();
  return absl::OkStatus();
}

absl::StatusOr<oracle::PredictorFactory> ChoosePredictor(const std::string& name) {
  if (absl::EqualsIgnoreCase(name, "off")) return oracle::PredictorFactory();
  if (absl::EqualsIgnoreCase(name, "table")) return {oracle::MakeTablePredictor};
  auto learned = oracle::LoadLstm(name);
  if (learned.ok()) return learned;
  return graph::WithContext(learned.status(),
                            fmt::format("--predictor takes table, off or a file; {}", name));
}

// Leaves a token that the daemon made where its user can find it. One place is enough.
absl::Status PublishToken(const Config& config, const Address& bound, const std::string& token,
                          std::vector<fs::path>& written) {
  std::vector<absl::StatusOr<fs::path>> places = {TokenPath(bound)};
  if (!config.state_dir.empty()) places.emplace_back(fs::path(config.state_dir) / "token");
  for (const auto& place : places) {
    const absl::Status status = place.ok() ? WriteToken(*place, token) : place.status();
    if (status.ok()) {
      spdlog::info("the token is in {}", place->string());
      written.push_back(*place);
    } else {
      spdlog::warn("{}", std::string(status.message()));
    }
  }
  if (!written.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "nowhere to write a token: set TENSORD_TOKEN or --state-dir");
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
  CatchStopSignals();
  KeepHeapPages();
  const std::string token = config.token.empty() ? runtime::RandomSecret() : config.token;
  rpc::Server::Options options = {.address = config.listen.ToString(),
                                  .metrics_address = config.metrics_listen.ToString(),
                                  .optimize = !config.no_optimize};
  absl::Status status = ReadPem(config.tls_cert, options.tls_certificate);
  status.Update(ReadPem(config.tls_key, options.tls_key));
  if (!status.ok()) return status;

  const auto predictor = ChoosePredictor(config.predictor);
  if (!predictor.ok()) return predictor.status();

  auto workers =
      std::make_unique<kernels::ThreadPool>(config.threads > 0 ? config.threads : UsableCores());
  auto hardware = OpenDevices(config, backends, *workers);
  if (!hardware.ok()) return hardware.status();
  runtime::Runtime runtime({config.lease, config.max_sessions, *predictor}, std::move(workers),
                           *std::move(hardware));
  options.grants = EnrolTenants(config, token, runtime);
  const runtime::Machine& machine = runtime.machine();
  machine.lost().Then(AskToStop);
  const auto started = rpc::Server::Start(runtime, options);
  if (!started.ok()) return started.status();
  rpc::Server& server = **started;
  const Address bound = {config.listen.host, server.port()};
  const Address metrics = {config.metrics_listen.host, server.metrics_port()};
  std::vector<fs::path> token_files;
  if (config.token.empty()) status = PublishToken(config, bound, token, token_files);
  if (!status.ok()) return status;

  LogHardware(machine);
  fmt::print("tensord ready grpc={} metrics={} devices={}\n", bound.ToString(), metrics.ToString(),
             fmt::join(machine.hardware_names(), ","));
  std::fflush(stdout);

  WaitForStop(config.exit_with_stdin);
  const bool drained = machine.lost().passed() ? AnnounceLoss(server, machine.lost().status())
                                               : Drain(server, config.drain);
  // While the port is still ours, so that these cannot be a successor's.
  for (std::error_code ignored; const fs::path& file : token_files) fs::remove(file, ignored);
  if (drained) server.Stop();
  Exit(machine.lost().passed() ? EXIT_FAILURE : EXIT_SUCCESS);
}

}  // namespace tensord::app
