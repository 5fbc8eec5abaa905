#include "kernels/vulkan/heap.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "kernels/arithmetic.h"

namespace tensord::kernels::vulkan {
namespace {

constexpr int64_t kSlabBytes = 64 << 20;
// Anything larger gets a slab of its own, so that sharing wastes at most an eighth.
constexpr int64_t kLargestShared = kSlabBytes / 8;
constexpr int64_t kAlignment = 256;

constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

struct Wishes {
  VkBufferUsageFlags usage;
  VkMemoryPropertyFlags needed;
  VkMemoryPropertyFlags preferred;
};

Wishes WishesFor(Use use) {
  constexpr VkBufferUsageFlags kCopies =
      VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (use == Use::kStaging) return {kCopies, kMapped, VK_MEMORY_PROPERTY_HOST_CACHED_BIT};
  if (use == Use::kArguments) {
    return {VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT, kMapped, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  }
  return {kCopies | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
          VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
}

// From the first type of memory that suits the buffer and has these flags. Vulkan lists them so
// that this is the plainest and fastest.
absl::Status Back(Context& context, Use use, VkMemoryPropertyFlags flags, Slab& slab) {
  const Instance& vk = context.vk();
  const Survey& survey = context.survey();
  VkMemoryRequirements needs;
  vk.GetBufferMemoryRequirements(context.device(), slab.buffer.get(), &needs);
  for (uint32_t type = 0; type < survey.memory.memoryTypeCount; ++type) {
    const auto [has, heap] = survey.memory.memoryTypes[type];
    if ((needs.memoryTypeBits >> type & 1) == 0 || (has & flags) != flags ||
        (use == Use::kTensors && heap != survey.heap) ||
        needs.size > survey.memory.memoryHeaps[heap].size) {
      continue;
    }
    const VkMemoryAllocateFlagsInfo addressed = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    return context.Make(vk.AllocateMemory, vk.FreeMemory, "vkAllocateMemory",
                        {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                         .pNext = use == Use::kTensors ? &addressed : nullptr,
                         .allocationSize = needs.size,
                         .memoryTypeIndex = type},
                        slab.memory);
  }
  return absl::ResourceExhaustedError("the driver has no such memory of that size");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Slab>> Slab::Make(Context& context, Use use, int64_t bytes) {
  if (const int64_t most = context.survey().largest_allocation; bytes > most) {
    return absl::ResourceExhaustedError(
        fmt::format("the driver allocates at most {} bytes at once", most));
  }
  const Instance& vk = context.vk();
  const auto [usage, needed, preferred] = WishesFor(use);
  auto slab = std::make_unique<Slab>(Slab{.bytes = bytes});
  TENSORD_TRY(context.Make(vk.CreateBuffer, vk.DestroyBuffer, "vkCreateBuffer",
                           {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .size = static_cast<VkDeviceSize>(bytes),
                            .usage = usage},
                           slab->buffer));
  if (preferred == 0 || !Back(context, use, needed | preferred, *slab).ok()) {
    TENSORD_TRY(Back(context, use, needed, *slab));
  }
  TENSORD_TRY(context.Check(
      vk.BindBufferMemory(context.device(), slab->buffer.get(), slab->memory.get(), 0),
      "vkBindBufferMemory"));
  if (use == Use::kTensors) {
    const VkBufferDeviceAddressInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                            .buffer = slab->buffer.get()};
    slab->address = vk.GetBufferDeviceAddress(context.device(), &info);
    return slab;
  }
  void* mapped = nullptr;
  TENSORD_TRY(context.Check(
      vk.MapMemory(context.device(), slab->memory.get(), 0, VK_WHOLE_SIZE, 0, &mapped),
      "vkMapMemory"));
  slab->mapped = static_cast<std::byte*>(mapped);
  return slab;
}

absl::StatusOr<std::unique_ptr<Heap::Part>> Heap::Allocate(int64_t bytes) {
  bytes = RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
  std::unique_lock lock(mutex_);
  if (const auto found = free_.lower_bound({bytes, nullptr, 0}); found != free_.end()) {
    const Range free = *found;
    Unlist(free);
    return Carve(free, bytes);
  }
  lock.unlock();
  auto slab = Grow(bytes);
  if (!slab.ok()) return slab.status();
  const Range whole = {(*slab)->bytes, slab->get(), 0};
  lock.lock();
  shelves_[whole.slab].slab = *std::move(slab);
  return Carve(whole, bytes);
}

// When memory is short, a slab may be no larger than its first part.
absl::StatusOr<std::unique_ptr<Slab>> Heap::Grow(int64_t bytes) {
  if (bytes <= kLargestShared) {
    if (const std::lock_guard lock(mutex_); spare_ != nullptr) return std::move(spare_);
    auto slab = Slab::Make(context_, use_, kSlabBytes);
    if (!absl::IsResourceExhausted(slab.status())) return slab;
  }
  return Slab::Make(context_, use_, bytes);
}

std::unique_ptr<Heap::Part> Heap::Carve(Range free, int64_t bytes) {
  if (free.bytes > bytes) List({free.bytes - bytes, free.slab, free.start + bytes});
  return std::make_unique<Part>(*this, Range{bytes, free.slab, free.start});
}

void Heap::Free(Range range) {
  // It ends after the lock.
  std::unique_ptr<Slab> emptied;
  const std::lock_guard lock(mutex_);
  Shelf& shelf = shelves_[range.slab];
  if (const auto next = shelf.free.find(range.start + range.bytes); next != shelf.free.end()) {
    range.bytes += next->second;
    Unlist({next->second, range.slab, next->first});
  }
  if (const auto next = shelf.free.lower_bound(range.start); next != shelf.free.begin()) {
    if (const auto [start, bytes] = *std::prev(next); start + bytes == range.start) {
      range = {range.bytes + bytes, range.slab, start};
      Unlist({bytes, range.slab, start});
    }
  }
  if (range.bytes < range.slab->bytes) return List(range);
  emptied = std::move(shelf.slab);
  shelves_.erase(range.slab);
  if (emptied->bytes == kSlabBytes) std::swap(emptied, spare_);
}

void Heap::List(const Range& range) {
  free_.insert(range);
  shelves_[range.slab].free[range.start] = range.bytes;
}

void Heap::Unlist(const Range& range) {
  free_.erase(range);
  shelves_[range.slab].free.erase(range.start);
}

void Heap::Trim() {
  const std::lock_guard lock(mutex_);
  spare_.reset();
}

int64_t Heap::slabs() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(shelves_) + (spare_ != nullptr ? 1 : 0);
}

}  // namespace tensord::kernels::vulkan
