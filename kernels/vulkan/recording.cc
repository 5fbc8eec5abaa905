#include "kernels/vulkan/recording.h"

#include <algorithm>
#include <cstring>

#include "kernels/arithmetic.h"
#include "kernels/ir/check.h"

namespace tensord::kernels::vulkan {
namespace {

constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kAccesses =
    kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

// Arguments start within this much of a page, which has room for the longest to follow.
constexpr int64_t kPageBytes = 96 << 10;
// Small pieces share a block of staging memory.
constexpr int64_t kSmallestBlock = 64 << 10;
constexpr int64_t kPieceAlignment = 64;

}  // namespace

absl::Status Recording::Begin() {
  if (pool_ == nullptr) {
    TENSORD_TRY(context_.Make(vk_.CreateCommandPool, vk_.DestroyCommandPool, "vkCreateCommandPool",
                              {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                               .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                               .queueFamilyIndex = context_.survey().queue_family},
                              pool_));
    const VkCommandBufferAllocateInfo one = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool_.get(),
        .commandBufferCount = 1};
    TENSORD_TRY(context_.Check(vk_.AllocateCommandBuffers(context_.device(), &one, &commands_),
                               "vkAllocateCommandBuffers"));
  }
  const VkCommandBufferBeginInfo once = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                         .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  TENSORD_TRY(context_.Check(vk_.BeginCommandBuffer(commands_, &once), "vkBeginCommandBuffer"));
  // What the stream's earlier command buffers touched is not kept.
  Barrier(kStages, kAccesses);
  return absl::OkStatus();
}

void Recording::Barrier(VkPipelineStageFlags stages, VkAccessFlags accesses) {
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, accesses};
  vk_.CmdPipelineBarrier(commands_, kStages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void Recording::Order(std::span<const Access> accesses) {
  if (!hazards_.Admit(accesses)) return;
  Barrier(kStages, kAccesses);
  ++barriers_;
}

void Recording::Copy(MemoryRange from, MemoryRange to, int64_t bytes) {
  const Access accesses[] = {{&from.memory, false, from.offset_bytes, from.offset_bytes + bytes},
                             {&to.memory, true, to.offset_bytes, to.offset_bytes + bytes}};
  Order(accesses);
  const Heap::Part& source = PartOf(from.memory);
  const Heap::Part& target = PartOf(to.memory);
  const VkBufferCopy region = {static_cast<VkDeviceSize>(source.start() + from.offset_bytes),
                               static_cast<VkDeviceSize>(target.start() + to.offset_bytes),
                               static_cast<VkDeviceSize>(bytes)};
  vk_.CmdCopyBuffer(commands_, source.slab().buffer.get(), target.slab().buffer.get(), 1, &region);
}

absl::StatusOr<int64_t> Recording::Stage(int64_t bytes) {
  if (block_used_ + bytes > block_bytes_) {
    auto block = staging_.Allocate(std::max(bytes, kSmallestBlock));
    if (!block.ok()) return block.status();
    blocks_.push_back(*std::move(block));
    block_used_ = 0;
    staged_bytes_ += block_bytes_ = std::max(bytes, kSmallestBlock);
  }
  return std::exchange(block_used_, block_used_ + RoundUp(bytes, kPieceAlignment));
}

absl::Status Recording::Write(const Outbound& piece) {
  const absl::StatusOr<int64_t> start = Stage(std::ssize(piece.host));
  TENSORD_TRY(start.status());
  std::ranges::copy(piece.host, blocks_.back()->host_address() + *start);
  Copy({*blocks_.back(), *start}, piece.device, std::ssize(piece.host));
  return absl::OkStatus();
}

absl::Status Recording::Read(const Inbound& piece) {
  const absl::StatusOr<int64_t> start = Stage(std::ssize(piece.host));
  TENSORD_TRY(start.status());
  deliveries_.push_back({piece.host, {*blocks_.back(), *start}});
  Copy(piece.device, deliveries_.back().device, std::ssize(piece.host));
  return absl::OkStatus();
}

absl::Status Recording::Dispatch(VkPipeline pipeline, const emit::Pass& pass, uint64_t first,
                                 uint64_t end, std::span<const uint64_t> words,
                                 std::span<const Access> accesses) {
  Order(accesses);
  TENSORD_TRY(BindArguments(words, pass.constants));
  vk_.CmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  const uint64_t most = context_.survey().limits.maxComputeWorkGroupCount[0];
  for (; first < end; first += most) {
    const emit::Dispatch dispatch = {first, pass.block[0]};
    vk_.CmdPushConstants(commands_, context_.pipeline_layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         sizeof dispatch, &dispatch);
    vk_.CmdDispatch(commands_, std::min(most, end - first), 1, 1);
  }
  return absl::OkStatus();
}

absl::Status Recording::BindArguments(std::span<const uint64_t> words,
                                      std::span<const uint64_t> constants) {
  const auto bytes = static_cast<int64_t>(words.size_bytes() + constants.size_bytes());
  TENSORD_CHECK(bytes <= kArgumentBytes);
  const int64_t number = argument_bytes_ / kPageBytes;
  if (number == std::ssize(pages_)) TENSORD_TRY(AddPage());
  const Page& page = pages_[number];
  const auto offset = static_cast<uint32_t>(argument_bytes_ % kPageBytes);
  std::byte* const rest = std::ranges::copy(std::as_bytes(words), page.slab->mapped + offset).out;
  std::ranges::copy(std::as_bytes(constants), rest);
  vk_.CmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, context_.pipeline_layout(),
                            0, 1, &page.set, 1, &offset);
  const auto alignment =
      static_cast<int64_t>(context_.survey().limits.minUniformBufferOffsetAlignment);
  argument_bytes_ = RoundUp(argument_bytes_ + bytes, alignment);
  return absl::OkStatus();
}

absl::Status Recording::AddPage() {
  auto slab = Slab::Make(context_, Use::kArguments, kPageBytes + kArgumentBytes);
  TENSORD_TRY(slab.status());
  Page page = {*std::move(slab)};
  const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
  TENSORD_TRY(context_.Make(vk_.CreateDescriptorPool, vk_.DestroyDescriptorPool,
                            "vkCreateDescriptorPool",
                            {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                             .maxSets = 1,
                             .poolSizeCount = 1,
                             .pPoolSizes = &size},
                            page.pool));
  VkDescriptorSetLayout layout = context_.set_layout();
  const VkDescriptorSetAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                           .descriptorPool = page.pool.get(),
                                           .descriptorSetCount = 1,
                                           .pSetLayouts = &layout};
  TENSORD_TRY(context_.Check(vk_.AllocateDescriptorSets(context_.device(), &one, &page.set),
                             "vkAllocateDescriptorSets"));
  const VkDescriptorBufferInfo window = {page.slab->buffer.get(), 0, kArgumentBytes};
  const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                      .dstSet = page.set,
                                      .descriptorCount = 1,
                                      .descriptorType = size.type,
                                      .pBufferInfo = &window};
  vk_.UpdateDescriptorSets(context_.device(), 1, &write, 0, nullptr);
  pages_.push_back(std::move(page));
  return absl::OkStatus();
}

absl::StatusOr<VkCommandBuffer> Recording::End() {
  Barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  TENSORD_TRY(context_.Check(vk_.EndCommandBuffer(commands_), "vkEndCommandBuffer"));
  return commands_;
}

void Recording::Finish(bool succeeded) {
  for (const auto& [host, staged] : deliveries_) {
    if (succeeded)
      std::memcpy(host.data(), staged.memory.host_address() + staged.offset_bytes, host.size());
  }
  deliveries_.clear();
  blocks_.clear();
  hazards_.Clear();
  barriers_ = argument_bytes_ = staged_bytes_ = block_used_ = block_bytes_ = 0;
  if (succeeded) vk_.ResetCommandPool(context_.device(), pool_.get(), 0);
}

}  // namespace tensord::kernels::vulkan
