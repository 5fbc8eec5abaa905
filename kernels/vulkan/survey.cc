#include "kernels/vulkan/survey.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace tensord::kernels::vulkan {
namespace {

using Grade = DeviceOffer::Grade;

// Mesa's software driver ends all of a thread's loops, silently, after 65,535 turns in all. And a
// block must be short, for a long launch to be cut between blocks.
constexpr int64_t kMostTurns = 8192;
// More would leave room for only one block on a multiprocessor.
constexpr int64_t kMostSharedBytes = 32 << 10;
// A product's panels, of float64, and the exchange between threads.
constexpr uint32_t kLeastSharedBytes = 24 << 10;

struct Report {
  Report(const Instance& vk, VkPhysicalDevice device) {
    vk.GetPhysicalDeviceProperties2(device, &properties);
    vk.GetPhysicalDeviceFeatures2(device, &features);
  }
  Report(const Report&) = delete;

  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in.
  VkPhysicalDeviceVulkan12Properties properties12 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties properties11 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &properties12};
  VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                            .pNext = &properties11};
  VkPhysicalDeviceVulkan12Features features12 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features features11 = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &features12};
  VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                        .pNext = &features11};
};

absl::Status Lacks(std::string_view model, std::string_view need) {
  return absl::FailedPreconditionError(fmt::format("{} lacks {}", model, need));
}

absl::Status CheckRequirements(const Report& report) {
  const VkPhysicalDeviceLimits& limits = report.properties.properties.limits;
  const uint32_t threads =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  const std::pair<bool, std::string_view> requirements[] = {
      {report.features12.bufferDeviceAddress, "bufferDeviceAddress"},
      {report.features12.timelineSemaphore, "timelineSemaphore"},
      {report.features12.uniformBufferStandardLayout, "uniformBufferStandardLayout"},
      {report.features.features.shaderInt64, "shaderInt64"},
      {threads >= emit::kThreads, "workgroups of 256 threads"},
      {limits.maxComputeSharedMemorySize >= kLeastSharedBytes, "24 KiB of shared memory"},
      {limits.maxUniformBufferRange >= kArgumentBytes, "uniform buffers of 32 KiB"}};
  for (const auto& [met, need] : requirements) {
    if (!met) return Lacks(report.properties.properties.deviceName, need);
  }
  return absl::OkStatus();
}

// Every one that the device has: some devices cannot set one width without the others.
std::vector<FloatMode> FloatModesOf(const VkPhysicalDeviceVulkan12Properties& has) {
  using enum FloatMode::Kind;
  const std::pair<VkBool32, FloatMode> offers[] = {
      {has.shaderDenormPreserveFloat16, {kSubnormals, 16}},
      {has.shaderDenormPreserveFloat32, {kSubnormals, 32}},
      {has.shaderDenormPreserveFloat64, {kSubnormals, 64}},
      {has.shaderSignedZeroInfNanPreserveFloat32, {kSpecialValues, 32}},
      {has.shaderSignedZeroInfNanPreserveFloat64, {kSpecialValues, 64}},
      {has.shaderRoundingModeRTEFloat16, {kNearestEven, 16}},
      {has.shaderRoundingModeRTEFloat32, {kNearestEven, 32}},
      {has.shaderRoundingModeRTEFloat64, {kNearestEven, 64}}};
  std::vector<FloatMode> modes;
  for (const auto& [offered, mode] : offers) {
    if (offered != VK_FALSE) modes.push_back(mode);
  }
  return modes;
}

bool Has(const Survey& survey, FloatMode::Kind kind, uint32_t bits) {
  return std::ranges::count(survey.float_modes, FloatMode{kind, bits}) > 0;
}

// Vulkan does not count multiprocessors. These are a large GPU's, since too many pieces cost
// little.
emit::Target TargetOf(Grade grade, const VkPhysicalDeviceLimits& limits) {
  return {.multiprocessors = grade == Grade::kDiscrete     ? 96
                             : grade == Grade::kIntegrated ? 12
                                                           : 2,
          .shared_bytes = std::min<int64_t>(limits.maxComputeSharedMemorySize, kMostSharedBytes),
          .has_warps = false,
          // A CPU gains nothing from loads in flight, and takes long to compile each.
          .single_lanes = grade == Grade::kSoftware ? 1 : 4,
          .most_turns = kMostTurns};
}

void FindGaps(const Report& report, Survey& survey) {
  const auto is_ieee = [&](uint32_t bits) {
    return Has(survey, FloatMode::Kind::kSpecialValues, bits) &&
           Has(survey, FloatMode::Kind::kNearestEven, bits);
  };
  ir::Gaps& gaps = survey.gaps = emit::GapsWithoutWarps(survey.target);
  gaps.float32 = !is_ieee(32);
  gaps.float64 = !is_ieee(64) || report.features.features.shaderFloat64 == VK_FALSE;
  gaps.bytes = report.features12.storageBuffer8BitAccess == VK_FALSE;
  gaps.shorts = report.features11.storageBuffer16BitAccess == VK_FALSE;
  gaps.checks = report.features12.shaderBufferInt64Atomics == VK_FALSE;
}

bool Offers(const Instance& vk, VkPhysicalDevice device, std::string_view name) {
  return std::ranges::any_of(
      Enumerate<VkExtensionProperties>(vk.EnumerateDeviceExtensionProperties, device, nullptr),
      [&](const VkExtensionProperties& extension) { return extension.extensionName == name; });
}

// Fills in an extension's properties, if the device has it.
bool Ask(const Instance& vk, VkPhysicalDevice device, std::string_view extension, void* answer) {
  if (!Offers(vk, device, extension)) return false;
  VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                            .pNext = answer};
  vk.GetPhysicalDeviceProperties2(device, &properties);
  return true;
}

int64_t LargestAllocation(const Instance& vk, VkPhysicalDevice device, const Report& report) {
  VkPhysicalDeviceMaintenance4Properties buffers = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES,
      .maxBufferSize = INT64_MAX};
  Ask(vk, device, VK_KHR_MAINTENANCE_4_EXTENSION_NAME, &buffers);
  return static_cast<int64_t>(std::min<uint64_t>(
      {report.properties11.maxMemoryAllocationSize, buffers.maxBufferSize, INT64_MAX}));
}

void MeasureMemory(const Instance& vk, Survey& survey) {
  const bool has_budget = Offers(vk, survey.device, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
      .pNext = has_budget ? &budget : nullptr};
  vk.GetPhysicalDeviceMemoryProperties2(survey.device, &memory);
  survey.memory = memory.memoryProperties;
  const auto heaps = std::span(survey.memory.memoryHeaps).first(survey.memory.memoryHeapCount);
  const auto largest = std::ranges::max_element(heaps, {}, [](const VkMemoryHeap& heap) {
    return std::pair(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT, heap.size);
  });
  survey.heap = largest - heaps.begin();
  survey.free_bytes =
      static_cast<int64_t>(has_budget ? budget.heapBudget[survey.heap] : largest->size);
}

}  // namespace

Grade GradeOf(const Instance& vk, VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  vk.GetPhysicalDeviceProperties(device, &properties);
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return Grade::kDiscrete;
  return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? Grade::kSoftware
                                                              : Grade::kIntegrated;
}

std::string BusAddressOf(const Instance& vk, VkPhysicalDevice device) {
  VkPhysicalDevicePCIBusInfoPropertiesEXT bus = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  if (!Ask(vk, device, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, &bus)) return "";
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", bus.pciDomain, bus.pciBus, bus.pciDevice,
                     bus.pciFunction);
}

absl::StatusOr<Survey> Survey::Of(const Instance& vk, VkPhysicalDevice device) {
  VkPhysicalDeviceProperties basics;
  vk.GetPhysicalDeviceProperties(device, &basics);
  if (basics.apiVersion < VK_API_VERSION_1_2) return Lacks(basics.deviceName, "Vulkan 1.2");
  const Report report(vk, device);
  TENSORD_TRY(CheckRequirements(report));

  // One that cannot draw is not held up by the desktop.
  const auto families =
      Enumerate<VkQueueFamilyProperties>(vk.GetPhysicalDeviceQueueFamilyProperties, device);
  const auto family = std::ranges::max_element(families, {}, [](const auto& offered) {
    return std::pair(offered.queueFlags & VK_QUEUE_COMPUTE_BIT,
                     ~offered.queueFlags & VK_QUEUE_GRAPHICS_BIT);
  });
  if (family == families.end() || (family->queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) {
    return Lacks(basics.deviceName, "a compute queue");
  }

  const Grade grade = GradeOf(vk, device);
  Survey survey = {
      .device = device,
      .description = fmt::format("{}, {} {}, subgroups of {}{}", basics.deviceName,
                                 report.properties12.driverName, report.properties12.driverInfo,
                                 report.properties11.subgroupSize,
                                 grade == Grade::kSoftware ? ", emulated in software" : ""),
      .identity = fmt::format("vulkan {} {} {} {:02x}", basics.vendorID, basics.deviceID,
                              basics.driverVersion, fmt::join(basics.pipelineCacheUUID, "")),
      .grade = grade,
      .limits = basics.limits,
      .largest_allocation = LargestAllocation(vk, device, report),
      .queue_family = static_cast<uint32_t>(family - families.begin()),
      .most_work = grade == Grade::kDiscrete ? 0x1p35 : 0x1p31,
      .target = TargetOf(grade, basics.limits),
      .float_modes = FloatModesOf(report.properties12)};
  FindGaps(report, survey);
  MeasureMemory(vk, survey);
  return survey;
}

bool Survey::KeepsSubnormals(uint32_t bits) const {
  return Has(*this, FloatMode::Kind::kSubnormals, bits);
}

}  // namespace tensord::kernels::vulkan
