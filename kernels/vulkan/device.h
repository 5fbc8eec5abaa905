// The back end for any GPU with a Vulkan 1.2 driver.
#pragma once

#include <memory>
#include <vector>

#include "kernels/device.h"
#include "kernels/disk_cache.h"

namespace tensord::kernels::vulkan {

// One for each device, by its number; the best come first. An error says why there is none.
absl::StatusOr<std::vector<DeviceOffer>> FindDevices(const std::shared_ptr<DiskCache>& cache);

}  // namespace tensord::kernels::vulkan
