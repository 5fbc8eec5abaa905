#include "kernels/device.h"

#include <fmt/format.h>

namespace tensord::kernels {

absl::Status DeviceLost(std::string_view name, const absl::Status& cause) {
  return absl::DataLossError(
      fmt::format("device lost: {} failed, so the daemon is exiting and every session ends: {}",
                  name, std::string(cause.message())));
}

}  // namespace tensord::kernels
