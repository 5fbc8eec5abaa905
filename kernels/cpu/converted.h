// Products, convolution, pooling and attention on operands that the loops here do not take: 16-bit
// floats, and a mask of another precision. Graphs for the host convert these themselves, where that
// fuses and can be done outside a loop. A step that was planned for a GPU has them as they are, so
// they are converted into the scratch memory.
#pragma once

#include <memory>

#include "kernels/device.h"

namespace tensord::kernels::cpu {

bool NeedsConversion(const ir::Kernel& kernel);

// These ask `host` for the kernel on the converted operands.
std::shared_ptr<const Schedule> FitConverted(Device& host, const ir::Kernel& kernel,
                                             const Geometry& geometry);
absl::StatusOr<std::unique_ptr<Program>> CompileConverted(Device& host, const ir::Kernel& kernel,
                                                          const Schedule& schedule);

}  // namespace tensord::kernels::cpu
