// Drivers allocate slowly, and may allow only 4,096 allocations, so tensors share large slabs.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "kernels/device.h"
#include "kernels/vulkan/context.h"

namespace tensord::kernels::vulkan {

enum class Use : uint8_t {
  kTensors,    // On the device, and reached by address.
  kStaging,    // On the host, for copies.
  kArguments,  // Written by the host, and read by shaders.
};

// One allocation of the driver's, with a buffer over all of it.
struct Slab {
  static absl::StatusOr<std::unique_ptr<Slab>> Make(Context& context, Use use, int64_t bytes);

  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  int64_t bytes = 0;
  // Of tensors.
  VkDeviceAddress address = 0;
  // Of the others.
  std::byte* mapped = nullptr;
};

// It gives out the smallest free range that fits, and keeps at most one empty slab. Thread-safe; it
// outlives its parts.
class Heap {
 public:
  class Part;

  Heap(Context& context, Use use) : context_(context), use_(use) {}

  absl::StatusOr<std::unique_ptr<Part>> Allocate(int64_t bytes);
  // Frees the empty slab.
  void Trim();
  int64_t slabs() const;

 private:
  struct Range {
    auto operator<=>(const Range&) const = default;

    int64_t bytes;
    const Slab* slab;
    int64_t start;
  };
  struct Shelf {
    std::unique_ptr<Slab> slab;
    // The sizes of the free ranges, by their starts. No two touch.
    std::map<int64_t, int64_t> free;
  };

  absl::StatusOr<std::unique_ptr<Slab>> Grow(int64_t bytes);
  std::unique_ptr<Part> Carve(Range free, int64_t bytes);
  void Free(Range range);
  void List(const Range& range);
  void Unlist(const Range& range);

  Context& context_;
  const Use use_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<const Slab*, Shelf> shelves_;
  absl::btree_set<Range> free_;
  std::unique_ptr<Slab> spare_;
};

class Heap::Part final : public Memory {
 public:
  Part(Heap& heap, Range range) : heap_(heap), range_(range) {}
  Part(const Part&) = delete;
  ~Part() override { heap_.Free(range_); }

  std::byte* host_address() const override {
    return slab().mapped != nullptr ? slab().mapped + start() : nullptr;
  }
  const Context& context() const { return heap_.context_; }
  const Slab& slab() const { return *range_.slab; }
  int64_t start() const { return range_.start; }

 private:
  Heap& heap_;
  const Range range_;
};

inline const Heap::Part& PartOf(const Memory& memory) {
  return static_cast<const Heap::Part&>(memory);
}

}  // namespace tensord::kernels::vulkan
