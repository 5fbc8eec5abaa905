#pragma once

#include "kernels/device.h"

namespace tensord::kernels::vulkan {

// Whether the device's sums and products of this dtype, float32 or float64, take and give subnormal
// numbers. It finds out by running some: a driver that promises nothing may do either.
absl::StatusOr<bool> ComputesSubnormals(Device& device, ir::DType dtype);

}  // namespace tensord::kernels::vulkan
