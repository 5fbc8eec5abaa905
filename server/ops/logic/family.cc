#include "server/ops/logic/family.h"

#include <vector>

namespace tensord::ops {

std::span<const Op> LogicOps() {
  static const auto* const kOps = [] {
    auto* ops = new std::vector<Op>;
    for (const auto part : {GateOps(), WiringOps(), AutomatonOps(), CircuitOps()}) {
      ops->insert(ops->end(), part.begin(), part.end());
    }
    return ops;
  }();
  return *kOps;
}

}  // namespace tensord::ops
