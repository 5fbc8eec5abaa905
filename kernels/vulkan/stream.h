#pragma once

#include <memory>

#include "kernels/device.h"
#include "kernels/vulkan/timeline.h"

namespace tensord::kernels::vulkan {

// What lies between two fences is one command buffer, unless its copies are very large or it has
// about `most_work`.
std::unique_ptr<Stream> MakeStream(Timeline& timeline, double most_work);

}  // namespace tensord::kernels::vulkan
