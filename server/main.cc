// The only place that names concrete back ends.
#include <fmt/format.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <variant>

#include "kernels/cpu/device.h"
#include "server/app/config.h"
#include "server/app/daemon.h"
#include "server/rpc/catalog.h"

namespace tensord {
namespace {

absl::Status Run(const app::Config& config) {
  for (const std::string& device : config.devices) {
    if (device != "auto" && device != "cpu") {
      return absl::UnimplementedError(
          fmt::format("--device {}: this version has only the CPU back end", device));
    }
  }
  if (config.device_memory > 0) {
    spdlog::warn("--device-memory limits GPUs, and none is in use; --host-memory limits the CPU");
  }
  return app::Serve(config, kernels::cpu::CreateDevice);
}

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) try {
  const auto loaded = tensord::app::LoadConfig(argc, argv);
  if (const int* exit_code = std::get_if<int>(&loaded)) return *exit_code;
  const auto& config = std::get<tensord::app::Config>(loaded);
  if (config.list_ops) {
    fmt::print("{}", tensord::rpc::CatalogAsJson());
    return EXIT_SUCCESS;
  }
  spdlog::set_default_logger(spdlog::stderr_logger_mt("tensord"));
  spdlog::set_level(spdlog::level::from_str(config.log_level));
  const absl::Status status = tensord::Run(config);
  spdlog::error("{}", std::string(status.message()));
  return EXIT_FAILURE;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tensord: %s\n", error.what());
  return EXIT_FAILURE;
}
