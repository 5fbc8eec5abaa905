// The costs by which work is placed: measured on the machine, or stated in a setting.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/device.h"
#include "server/plan/costs.h"

namespace tensord::app {

// Takes some tens of milliseconds, and up to half of `gpu_bytes`. Both devices should be idle.
absl::StatusOr<plan::Costs> MeasureCosts(kernels::Device& gpu, int64_t gpu_bytes,
                                         kernels::Device& host);

// As in "gpu-launch=3us,bus-bandwidth=2e10". What is not named is typical, as all is in "typical".
absl::StatusOr<plan::Costs> ParseCosts(const std::string& text);
std::string ToString(plan::Costs costs);

}  // namespace tensord::app
