// From GLSL to SPIR-V whose floats follow IEEE 754.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tensord::kernels::vulkan {

// What a shader asks of its floats of one width. Vulkan promises none of these unasked.
struct FloatMode {
  enum class Kind : uint8_t { kSubnormals, kSpecialValues, kNearestEven };

  bool operator==(const FloatMode&) const = default;

  Kind kind;
  uint32_t bits;
};

// No float operation of the result may be fused with another or reordered. Thread-safe.
absl::StatusOr<std::vector<uint32_t>> ToSpirv(const std::string& glsl,
                                              std::span<const FloatMode> modes);

// All that the result depends on, but for the text.
std::string SpirvToolchain(std::span<const FloatMode> modes);

}  // namespace tensord::kernels::vulkan
