// The Vulkan loader, which is opened at run time so that the daemon starts without it.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/try.h"

// clang-format off
#define TENSORD_VULKAN_FUNCTIONS(X)                                                                \
  X(DestroyInstance) X(CreateDebugUtilsMessengerEXT) X(DestroyDebugUtilsMessengerEXT)              \
  X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties)                                \
  X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2)     \
  X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceQueueFamilyProperties)                  \
  X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit)                                \
  X(CreateSemaphore) X(DestroySemaphore) X(WaitSemaphores)                                         \
  X(AllocateMemory) X(FreeMemory) X(MapMemory) X(CreateBuffer) X(DestroyBuffer)                    \
  X(GetBufferMemoryRequirements) X(BindBufferMemory) X(GetBufferDeviceAddress)                     \
  X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreateDescriptorPool)               \
  X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets)                       \
  X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateShaderModule) X(DestroyShaderModule)    \
  X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData)                           \
  X(CreateComputePipelines) X(DestroyPipeline)                                                     \
  X(CreateCommandPool) X(DestroyCommandPool) X(ResetCommandPool) X(AllocateCommandBuffers)         \
  X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdPipelineBarrier) X(CmdCopyBuffer)                 \
  X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) X(CmdDispatch)
// clang-format on

namespace tensord::kernels::vulkan {

// Lack of memory is RESOURCE_EXHAUSTED, and a lost device DATA_LOSS.
absl::Status ToStatus(VkResult result, std::string_view call);

// For a call that gives first a count, and then so many items.
template <typename Item>
std::vector<Item> Enumerate(const auto& call, auto... arguments) {
  uint32_t count = 0;
  call(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  call(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

// The loader's functions, and its drivers. What they and any layer complain of goes to the log.
class Instance {
 public:
  // NOT_FOUND if there is no loader, or it has no driver.
  static absl::StatusOr<std::shared_ptr<const Instance>> Create();
  Instance() = default;
  Instance(const Instance&) = delete;
  ~Instance();

  std::vector<VkPhysicalDevice> devices() const {
    return Enumerate<VkPhysicalDevice>(EnumeratePhysicalDevices, handle_);
  }

#define TENSORD_DECLARE(name) PFN_vk##name name = nullptr;
  TENSORD_VULKAN_FUNCTIONS(TENSORD_DECLARE)
#undef TENSORD_DECLARE

 private:
  VkInstance handle_ = nullptr;
  VkDebugUtilsMessengerEXT messenger_ = nullptr;
};

}  // namespace tensord::kernels::vulkan
