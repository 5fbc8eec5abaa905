#include "server/ops/elementwise/family.h"

#include <vector>

namespace tensord::ops {

std::span<const Op> ElementwiseOps() {
  static const auto* const kOps = [] {
    auto* ops = new std::vector<Op>;
    for (const std::span<const Op> part :
         {ArithmeticOps(), ComparisonOps(), BitOps(), TranscendentalOps(), ConversionOps()}) {
      ops->insert(ops->end(), part.begin(), part.end());
    }
    return ops;
  }();
  return *kOps;
}

}  // namespace tensord::ops
