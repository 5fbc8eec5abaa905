#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/plan/plan.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

// What one run of a plan is bound to.
struct Bindings {
  Storage Locate(const plan::View& view) const {
    return {storage[view.slot].buffer, OffsetOf(view)};
  }
  // In its buffer, in elements.
  int64_t OffsetOf(const plan::View& view) const {
    return storage[view.slot].offset + offsets[view.offset];
  }

  std::span<const uint64_t> scalars;
  std::vector<int64_t> offsets;
  // By buffer.
  std::vector<Storage> storage;
};

}  // namespace tensord::runtime
