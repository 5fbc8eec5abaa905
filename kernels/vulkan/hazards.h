// Commands may overlap in any order until a barrier. This says when the next must not.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "kernels/device.h"

namespace tensord::kernels::vulkan {

struct Access {
  const Memory* memory;
  bool writes;
  // In bytes.
  int64_t begin = 0;
  int64_t end = std::numeric_limits<int64_t>::max();
};

class Hazards {
 public:
  // Notes what a command touches, and says whether a barrier must come before it.
  bool Admit(std::span<const Access> accesses);
  // After a barrier of the caller's own.
  void Clear() { touched_.clear(); }

 private:
  // From the first byte of any access to the last.
  struct Hull {
    bool Meets(const Access& access) const { return begin < access.end && access.begin < end; }

    int64_t begin = std::numeric_limits<int64_t>::max();
    int64_t end = 0;
  };
  struct Touched {
    Hull read;
    Hull written;
  };

  // Since the last barrier.
  absl::flat_hash_map<const Memory*, Touched> touched_;
};

}  // namespace tensord::kernels::vulkan
