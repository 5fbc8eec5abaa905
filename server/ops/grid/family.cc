#include "server/ops/grid/family.h"

#include <vector>

namespace tensord::ops {

std::span<const Op> GridOps() {
  static const auto* const kOps = [] {
    auto* ops = new std::vector<Op>;
    for (const auto part : {ItemOps(), BatchOps(), ItemTensorOps()}) {
      ops->insert(ops->end(), part.begin(), part.end());
    }
    return ops;
  }();
  return *kOps;
}

}  // namespace tensord::ops
