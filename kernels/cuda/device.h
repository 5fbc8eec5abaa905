// The back end for NVIDIA's GPUs.
#pragma once

#include <memory>
#include <vector>

#include "kernels/device.h"
#include "kernels/disk_cache.h"

namespace tensord::kernels::cuda {

// One for each GPU, by its number. An error says why there is none.
absl::StatusOr<std::vector<DeviceOffer>> FindDevices(const std::shared_ptr<DiskCache>& cache);

}  // namespace tensord::kernels::cuda
