// What a device says of itself, and what the back end makes of that.
#pragma once

#include <string>
#include <vector>

#include "kernels/emit/recipe.h"
#include "kernels/vulkan/loader.h"
#include "kernels/vulkan/spirv.h"

namespace tensord::kernels::vulkan {

// Of the uniform buffer that a launch is told its words in.
inline constexpr int64_t kArgumentBytes = 32 << 10;

struct Survey {
  // FAILED_PRECONDITION, naming the first requirement that the device misses.
  static absl::StatusOr<Survey> Of(const Instance& vk, VkPhysicalDevice device);

  bool KeepsSubnormals(uint32_t bits) const;

  VkPhysicalDevice device;
  std::string description;
  // All that compiled code depends on, but for its source.
  std::string identity;
  DeviceOffer::Grade grade;
  VkPhysicalDeviceLimits limits;
  VkPhysicalDeviceMemoryProperties memory;
  // Of the largest heap on the device.
  uint32_t heap;
  int64_t free_bytes;
  int64_t largest_allocation;
  uint32_t queue_family;
  // For one submission, as LaunchArgs::work counts it: tens of milliseconds of a product.
  double most_work;

  emit::Target target;
  ir::Gaps gaps;
  std::vector<FloatMode> float_modes;
};

DeviceOffer::Grade GradeOf(const Instance& vk, VkPhysicalDevice device);
// Empty if the driver does not say.
std::string BusAddressOf(const Instance& vk, VkPhysicalDevice device);

}  // namespace tensord::kernels::vulkan
