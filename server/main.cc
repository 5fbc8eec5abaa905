// The only place that names concrete back ends.
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <variant>

#include "kernels/cpu/device.h"
#include "kernels/cuda/device.h"
#include "kernels/vulkan/device.h"
#include "server/app/config.h"
#include "server/app/daemon.h"
#include "server/app/logging.h"
#include "server/rpc/catalog.h"

namespace tensord {
namespace {

app::Backends Backends() {
#ifdef TENSORD_HAS_CUDA
  const auto cuda = kernels::cuda::FindDevices;
#else
  const auto cuda = [](const auto& /*cache*/) {
    return absl::UnimplementedError(
        "this build has no CUDA back end: it needs the CUDA 13 toolkit to build");
  };
#endif
  return {{{"cuda", cuda}, {"vulkan", kernels::vulkan::FindDevices}}, kernels::cpu::CreateDevice};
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
  tensord::app::StartLogging(config);
  const absl::Status status = tensord::app::Serve(config, tensord::Backends());
  spdlog::error("{}", std::string(status.message()));
  return EXIT_FAILURE;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tensord: %s\n", error.what());
  return EXIT_FAILURE;
}
