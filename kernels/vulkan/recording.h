#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/emit/recipe.h"
#include "kernels/vulkan/hazards.h"
#include "kernels/vulkan/heap.h"

namespace tensord::kernels::vulkan {

// One command buffer, with the arguments and the staging memory that its commands use. It is used
// over and over, by one thread at a time.
class Recording {
 public:
  static constexpr int64_t kLargestPiece = 8 << 20;

  Recording(Context& context, Heap& staging) : context_(context), staging_(staging) {}

  absl::Status Begin();
  void Copy(MemoryRange from, MemoryRange to, int64_t bytes);
  // Each of at most kLargestPiece.
  absl::Status Write(const Outbound& piece);
  absl::Status Read(const Inbound& piece);
  // The pass's blocks from `first` up to `end`. Its constants follow `words`.
  absl::Status Dispatch(VkPipeline pipeline, const emit::Pass& pass, uint64_t first, uint64_t end,
                        std::span<const uint64_t> words, std::span<const Access> accesses);
  absl::StatusOr<VkCommandBuffer> End();
  // Once the device is through with it. If it `succeeded`, the reads reach the host's memory.
  void Finish(bool succeeded);

  int64_t staged_bytes() const { return staged_bytes_; }
  // Between its commands.
  int64_t barriers() const { return barriers_; }

 private:
  struct Page {
    std::unique_ptr<Slab> slab;
    Owned<VkDescriptorPool> pool;
    VkDescriptorSet set = nullptr;
  };

  void Barrier(VkPipelineStageFlags stages, VkAccessFlags accesses);
  void Order(std::span<const Access> accesses);
  // Room for a piece in the staging memory, which is then the end of the last block.
  absl::StatusOr<int64_t> Stage(int64_t bytes);
  absl::Status BindArguments(std::span<const uint64_t> words, std::span<const uint64_t> constants);
  absl::Status AddPage();

  Context& context_;
  const Instance& vk_ = context_.vk();
  Heap& staging_;
  std::vector<Page> pages_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer commands_ = nullptr;

  // The rest is since Begin.
  Hazards hazards_;
  int64_t barriers_ = 0;
  // Counted through the pages.
  int64_t argument_bytes_ = 0;
  std::vector<std::unique_ptr<Heap::Part>> blocks_;
  int64_t staged_bytes_ = 0;
  // Of the last block.
  int64_t block_used_ = 0;
  int64_t block_bytes_ = 0;
  // Their device side is in the staging memory.
  std::vector<Inbound> deliveries_;
};

}  // namespace tensord::kernels::vulkan
