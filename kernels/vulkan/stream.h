#pragma once

#include <memory>

#include "kernels/device.h"
#include "kernels/vulkan/timeline.h"

namespace tensord::kernels::vulkan {

// What lies between two fences is one command buffer, unless its copies are very large.
std::unique_ptr<Stream> MakeStream(Timeline& timeline);

}  // namespace tensord::kernels::vulkan
