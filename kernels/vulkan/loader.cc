#include "kernels/vulkan/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

namespace tensord::kernels::vulkan {
namespace {

VkBool32 LogComplaint(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                      VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                      const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*context*/) {
  spdlog::warn("Vulkan complains: {}", data->pMessage);
  return VK_FALSE;
}

}  // namespace

absl::Status ToStatus(VkResult result, std::string_view call) {
  switch (result) {
    case VK_SUCCESS:
      return absl::OkStatus();
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
      return absl::ResourceExhaustedError(fmt::format("{}: the driver has no room", call));
    case VK_ERROR_DEVICE_LOST:
      return absl::DataLossError(fmt::format("{}: VK_ERROR_DEVICE_LOST", call));
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return absl::NotFoundError("no Vulkan driver is installed");
    default:
      return absl::InternalError(fmt::format("{}: VkResult {}", call, static_cast<int>(result)));
  }
}

absl::StatusOr<std::shared_ptr<const Instance>> Instance::Create() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return absl::NotFoundError(fmt::format("there is no Vulkan loader ({})", dlerror()));
  }
  const auto find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));

  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pApplicationName = "tensord",
                                         .apiVersion = VK_API_VERSION_1_2};
  // The loader itself provides it.
  const char* const extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application,
                                     .enabledExtensionCount = 1,
                                     .ppEnabledExtensionNames = &extension};
  auto vk = std::make_shared<Instance>();
  TENSORD_TRY(ToStatus(create(&info, nullptr, &vk->handle_), "vkCreateInstance"));
#define TENSORD_LOAD(name) vk->name = reinterpret_cast<PFN_vk##name>(find(vk->handle_, "vk" #name));
  TENSORD_VULKAN_FUNCTIONS(TENSORD_LOAD)
#undef TENSORD_LOAD
  if (vk->WaitSemaphores == nullptr) {
    return absl::NotFoundError("the Vulkan loader is older than 1.2");
  }

  const VkDebugUtilsMessengerCreateInfoEXT listener = {
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = LogComplaint};
  TENSORD_TRY(
      ToStatus(vk->CreateDebugUtilsMessengerEXT(vk->handle_, &listener, nullptr, &vk->messenger_),
               "vkCreateDebugUtilsMessengerEXT"));
  return vk;
}

Instance::~Instance() {
  if (messenger_ != nullptr) DestroyDebugUtilsMessengerEXT(handle_, messenger_, nullptr);
  if (handle_ != nullptr) DestroyInstance(handle_, nullptr);
}

}  // namespace tensord::kernels::vulkan
