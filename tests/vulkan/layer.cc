// See README.md. All devices have one driver, so they share one table of the next functions.
#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#include <algorithm>
#include <cfenv>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <ranges>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

const std::vector<std::string>& Words() {
  static const auto kWords = [] {
    const char* list = std::getenv("DISGUISE");
    std::istringstream stream(list != nullptr ? list : "");
    std::vector<std::string> words;
    for (std::string word; std::getline(stream, word, ',');) words.push_back(word);
    return words;
  }();
  return kWords;
}

bool Says(std::string_view word) { return std::ranges::count(Words(), word) > 0; }

bool Faults(const char* name) {
  const char* directory = std::getenv("DISGUISE_FAULTS");
  return directory != nullptr && std::filesystem::exists(std::filesystem::path(directory) / name);
}

template <typename Struct>
Struct* FindIn(const void* chain, VkStructureType type) {
  auto* link = static_cast<VkBaseOutStructure*>(const_cast<void*>(chain));
  while (link != nullptr && link->sType != type) link = link->pNext;
  return reinterpret_cast<Struct*>(link);
}

// Of the loader's own links, the one that leads to the next layer.
template <typename Info>
auto TakeLink(const void* chain, VkStructureType type) {
  auto* info = FindIn<Info>(chain, type);
  while (info->function != VK_LAYER_LINK_INFO) info = FindIn<Info>(info->pNext, type);
  return *std::exchange(info->u.pLayerInfo, info->u.pLayerInfo->pNext);
}

PFN_vkGetInstanceProcAddr next_of_instance;
PFN_vkGetDeviceProcAddr next_of_device;
std::mutex mutex;
std::map<std::string, PFN_vkVoidFunction, std::less<>> next_functions;

PFN_vkVoidFunction Next(std::string_view name) {
  const std::lock_guard lock(mutex);
  return next_functions.find(name)->second;
}
#define NEXT(name) reinterpret_cast<PFN_vk##name>(Next("vk" #name))

// The driver's threads inherit the floating-point environment of the one that makes them.
VkResult WithDriverThreads(const std::function<VkResult()>& call) {
  std::fenv_t own;
  std::fegetenv(&own);
#ifdef __x86_64__
  constexpr unsigned kFlushAndTreatAsZero = 0x8040;
  if (Says("flushes")) __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | kFlushAndTreatAsZero);
#endif
  const VkResult result = call();
  std::fesetenv(&own);
  return result;
}

// What the device says of itself.

void Disguise(VkPhysicalDevice device, VkPhysicalDeviceProperties& properties) {
  static std::vector<VkPhysicalDevice> seen;
  std::vector<VkPhysicalDeviceType> types;
  for (const std::string& word : Words()) {
    if (word == "discrete") types.push_back(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
    if (word == "integrated") types.push_back(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU);
    if (word == "software") types.push_back(VK_PHYSICAL_DEVICE_TYPE_CPU);
  }
  const std::lock_guard lock(mutex);
  if (std::ranges::count(seen, device) == 0) seen.push_back(device);
  const auto number = static_cast<size_t>(std::ranges::find(seen, device) - seen.begin());
  if (number < types.size()) properties.deviceType = types[number];
  if (Says("few-groups")) properties.limits.maxComputeWorkGroupCount[0] = 3;
}

void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  NEXT(GetPhysicalDeviceProperties)(device, properties);
  Disguise(device, *properties);
}

constexpr VkDeviceSize kSmallAllocation = 1 << 20;

void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                  VkPhysicalDeviceProperties2* properties) {
  NEXT(GetPhysicalDeviceProperties2)(device, properties);
  Disguise(device, properties->properties);
  auto* of11 = FindIn<VkPhysicalDeviceVulkan11Properties>(
      properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  auto* of12 = FindIn<VkPhysicalDeviceVulkan12Properties>(
      properties, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  if (of11 != nullptr && Says("small-allocations"))
    of11->maxMemoryAllocationSize = kSmallAllocation;
  if (of12 != nullptr && Says("no-special-values")) of12->shaderSignedZeroInfNanPreserveFloat32 = 0;
}

// Asked for its address, every device then leaves the same zeros.
VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char* layer,
                                            uint32_t* count, VkExtensionProperties* extensions) {
  const VkResult result =
      NEXT(EnumerateDeviceExtensionProperties)(device, layer, count, extensions);
  if (Says("one-card") && extensions != nullptr && *count > 0) {
    extensions[*count - 1] = {VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, 2};
  }
  return result;
}

void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  NEXT(GetPhysicalDeviceFeatures2)(device, features);
  auto* of11 = FindIn<VkPhysicalDeviceVulkan11Features>(
      features, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  auto* of12 = FindIn<VkPhysicalDeviceVulkan12Features>(
      features, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (of11 == nullptr || of12 == nullptr) return;
  if (Says("no-float64")) features->features.shaderFloat64 = 0;
  if (Says("no-shorts")) of11->storageBuffer16BitAccess = 0;
  if (Says("no-bytes")) of12->storageBuffer8BitAccess = 0;
  if (Says("no-atomics")) of12->shaderBufferInt64Atomics = 0;
  if (Says("no-addresses")) of12->bufferDeviceAddress = 0;
}

// Faults.

VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                        const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  const bool is_addressed =
      FindIn<void>(info, VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO) != nullptr;
  if (Says("small-allocations") && info->allocationSize > kSmallAllocation) std::abort();
  if (is_addressed && Faults("out-of-memory")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return NEXT(AllocateMemory)(device, info, allocator, memory);
}

VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* infos, VkFence fence) {
  if (Faults("refuse-submissions")) return VK_ERROR_OUT_OF_HOST_MEMORY;
  return NEXT(QueueSubmit)(queue, count, infos, fence);
}

VkResult WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo* info, uint64_t timeout) {
  const VkResult result = NEXT(WaitSemaphores)(device, info, timeout);
  return Faults("lost") ? VK_ERROR_DEVICE_LOST : result;
}

// Commands are held until the next barrier, each with the state that it needs.

using Call = std::function<void()>;

struct Held {
  Call pipeline;
  Call descriptors;
  Call constants;
  std::vector<Call> commands;
};

Held& HeldBy(VkCommandBuffer commands) {
  static std::map<VkCommandBuffer, Held> held;
  const std::lock_guard lock(mutex);
  return held[commands];
}

void Release(VkCommandBuffer commands) {
  for (const Call& call : std::exchange(HeldBy(commands).commands, {}) | std::views::reverse)
    call();
}

VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  HeldBy(commands) = {};
  return NEXT(BeginCommandBuffer)(commands, info);
}

VkResult EndCommandBuffer(VkCommandBuffer commands) {
  Release(commands);
  return NEXT(EndCommandBuffer)(commands);
}

void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags before,
                        VkPipelineStageFlags after, VkDependencyFlags flags, uint32_t count,
                        const VkMemoryBarrier* barriers, uint32_t buffer_count,
                        const VkBufferMemoryBarrier* buffers, uint32_t image_count,
                        const VkImageMemoryBarrier* images) {
  if (Faults("no-barriers")) return;
  Release(commands);
  NEXT(CmdPipelineBarrier)
  (commands, before, after, flags, count, barriers, buffer_count, buffers, image_count, images);
}

void CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  HeldBy(commands).pipeline = [=] { NEXT(CmdBindPipeline)(commands, point, pipeline); };
}

void CmdBindDescriptorSets(VkCommandBuffer commands, VkPipelineBindPoint point,
                           VkPipelineLayout layout, uint32_t first, uint32_t count,
                           const VkDescriptorSet* sets, uint32_t offset_count,
                           const uint32_t* offsets) {
  HeldBy(commands).descriptors = [=, kept = std::vector(sets, sets + count),
                                  moves = std::vector(offsets, offsets + offset_count)] {
    NEXT(CmdBindDescriptorSets)
    (commands, point, layout, first, count, kept.data(), offset_count, moves.data());
  };
}

void CmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                      uint32_t offset, uint32_t size, const void* values) {
  HeldBy(commands).constants = [=, kept = std::string(static_cast<const char*>(values), size)] {
    NEXT(CmdPushConstants)(commands, layout, stages, offset, size, kept.data());
  };
}

void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  Held& held = HeldBy(commands);
  held.commands.emplace_back(
      [=, state = std::vector{held.pipeline, held.descriptors, held.constants}] {
        for (const Call& call : state) call();
        NEXT(CmdDispatch)(commands, x, y, z);
      });
}

void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                   const VkBufferCopy* regions) {
  HeldBy(commands).commands.emplace_back([=, kept = std::vector(regions, regions + count)] {
    NEXT(CmdCopyBuffer)(commands, from, to, count, kept.data());
  });
}

// The chain.

using Functions = std::map<std::string_view, PFN_vkVoidFunction>;
#define OWN(name) \
  { "vk" #name, reinterpret_cast<PFN_vkVoidFunction>(name) }

VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkDevice* device);

const Functions& OfInstance() {
  static const Functions kFunctions = {
      OWN(GetPhysicalDeviceProperties), OWN(GetPhysicalDeviceProperties2),
      OWN(EnumerateDeviceExtensionProperties), OWN(GetPhysicalDeviceFeatures2), OWN(CreateDevice)};
  return kFunctions;
}

const Functions& OfDevice() {
  static const Functions kFunctions = {
      OWN(AllocateMemory),     OWN(QueueSubmit),           OWN(WaitSemaphores),
      OWN(BeginCommandBuffer), OWN(EndCommandBuffer),      OWN(CmdPipelineBarrier),
      OWN(CmdBindPipeline),    OWN(CmdBindDescriptorSets), OWN(CmdPushConstants),
      OWN(CmdDispatch),        OWN(CmdCopyBuffer)};
  return kFunctions;
}

void LearnNext(const Functions& own, const std::function<PFN_vkVoidFunction(const char*)>& find) {
  const std::lock_guard lock(mutex);
  for (const auto& [name, function] : own)
    next_functions[std::string(name)] = find(std::string(name).c_str());
}

VkResult CreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                        VkInstance* made) {
  next_of_instance =
      TakeLink<VkLayerInstanceCreateInfo>(info, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
          .pfnNextGetInstanceProcAddr;
  const auto create =
      reinterpret_cast<PFN_vkCreateInstance>(next_of_instance(nullptr, "vkCreateInstance"));
  const VkResult result = WithDriverThreads([&] { return create(info, allocator, made); });
  if (result == VK_SUCCESS)
    LearnNext(OfInstance(), [&](const char* name) { return next_of_instance(*made, name); });
  return result;
}

VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                      const VkAllocationCallbacks* allocator, VkDevice* device) {
  next_of_device =
      TakeLink<VkLayerDeviceCreateInfo>(info, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
          .pfnNextGetDeviceProcAddr;
  const VkResult result =
      WithDriverThreads([&] { return NEXT(CreateDevice)(physical, info, allocator, device); });
  if (result == VK_SUCCESS)
    LearnNext(OfDevice(), [&](const char* name) { return next_of_device(*device, name); });
  return result;
}

PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char* name) {
  const Functions chain = {OWN(GetDeviceProcAddr)};
  for (const Functions* own : {&chain, &OfDevice()}) {
    if (own->contains(name)) return own->at(name);
  }
  return next_of_device(device, name);
}

PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char* name) {
  const Functions chain = {OWN(GetInstanceProcAddr), OWN(CreateInstance)};
  for (const Functions* own : {&chain, &OfInstance()}) {
    if (own->contains(name)) return own->at(name);
  }
  return instance != nullptr ? next_of_instance(instance, name) : nullptr;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] VkResult Negotiate(VkNegotiateLayerInterface* interface) {
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = GetInstanceProcAddr;
  interface->pfnGetDeviceProcAddr = GetDeviceProcAddr;
  interface->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}
