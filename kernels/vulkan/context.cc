#include "kernels/vulkan/context.h"

#include <fmt/format.h>

#include <utility>

namespace tensord::kernels::vulkan {

absl::StatusOr<std::unique_ptr<Context>> Context::Open(std::shared_ptr<const Instance> vk,
                                                       Survey survey, std::string name) {
  std::unique_ptr<Context> context(new Context(std::move(vk), std::move(survey), std::move(name)));
  TENSORD_TRY(context->CreateDevice());
  TENSORD_TRY(context->CreateLayouts());
  return context;
}

absl::Status Context::CreateDevice() {
  const auto unless = [](bool gap) { return gap ? VK_FALSE : VK_TRUE; };
  const ir::Gaps& gaps = survey_.gaps;
  VkPhysicalDeviceVulkan12Features features12 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .storageBuffer8BitAccess = unless(gaps.bytes),
      .shaderBufferInt64Atomics = unless(gaps.checks),
      .uniformBufferStandardLayout = VK_TRUE,
      .timelineSemaphore = VK_TRUE,
      .bufferDeviceAddress = VK_TRUE};
  const VkPhysicalDeviceVulkan11Features features11 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
      .pNext = &features12,
      .storageBuffer16BitAccess = unless(gaps.shorts)};
  const VkPhysicalDeviceFeatures features = {.shaderFloat64 = unless(gaps.float64),
                                             .shaderInt64 = VK_TRUE};
  const float priority = 0.5;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = survey_.queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                   .pNext = &features11,
                                   .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queue,
                                   .pEnabledFeatures = &features};
  VkDevice device = nullptr;
  TENSORD_TRY(Check(vk_->CreateDevice(survey_.device, &info, nullptr, &device), "vkCreateDevice"));
  device_ = {device, [this](VkDevice old) { vk_->DestroyDevice(old, nullptr); }};
  return absl::OkStatus();
}

absl::Status Context::CreateLayouts() {
  const VkDescriptorSetLayoutBinding arguments = {
      .descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
      .descriptorCount = 1,
      .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
  TENSORD_TRY(Make(vk_->CreateDescriptorSetLayout, vk_->DestroyDescriptorSetLayout,
                   "vkCreateDescriptorSetLayout",
                   {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                    .bindingCount = 1,
                    .pBindings = &arguments},
                   set_layout_));
  VkDescriptorSetLayout set = set_layout();
  const VkPushConstantRange dispatch = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(emit::Dispatch)};
  return Make(vk_->CreatePipelineLayout, vk_->DestroyPipelineLayout, "vkCreatePipelineLayout",
              {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
               .setLayoutCount = 1,
               .pSetLayouts = &set,
               .pushConstantRangeCount = 1,
               .pPushConstantRanges = &dispatch},
              pipeline_layout_);
}

absl::Status Context::Check(VkResult result, std::string_view call) {
  absl::Status status = ToStatus(result, call);
  if (!absl::IsDataLoss(status)) return status;
  if (!losing_.test_and_set()) lost_.Signal(DeviceLost(name_, status));
  return lost_.Wait();
}

}  // namespace tensord::kernels::vulkan
