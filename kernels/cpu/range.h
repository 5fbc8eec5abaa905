#pragma once

#include <algorithm>
#include <cstdint>

namespace tensord::kernels::cpu {

// Consecutive elements, or rows, of a launch in row-major order.
struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
};

// One of the parts of `size` that `total` is cut into. The last may be shorter.
inline Range Part(int64_t index, int64_t size, int64_t total) {
  return {index * size, std::min(size, total - index * size)};
}

}  // namespace tensord::kernels::cpu
