#include "kernels/vulkan/hazards.h"

#include <algorithm>

namespace tensord::kernels::vulkan {

bool Hazards::Admit(std::span<const Access> accesses) {
  const bool conflicts = std::ranges::any_of(accesses, [&](const Access& access) {
    const auto found = touched_.find(access.memory);
    if (found == touched_.end()) return false;
    const auto& [read, written] = found->second;
    return written.Meets(access) || (access.writes && read.Meets(access));
  });
  if (conflicts) Clear();
  for (const Access& access : accesses) {
    Touched& touched = touched_[access.memory];
    Hull& hull = access.writes ? touched.written : touched.read;
    hull = {std::min(hull.begin, access.begin), std::max(hull.end, access.end)};
  }
  return conflicts;
}

}  // namespace tensord::kernels::vulkan
