#include "server/ops/linalg.h"

#include <vector>

namespace tensord::ops {

Value RequireMatrices(Value x) {
  if (x.rank() < 2) {
    Reject(ErrorKind::kLinalg, "needs a matrix or a stack of them, but got {}", ToString(x.type()));
  }
  return x;
}

Value RequireSquare(Value x) {
  RequireMatrices(x);
  if (Rows(x) != Columns(x)) {
    Reject(ErrorKind::kLinalg, "needs square matrices on the last two axes, but got {}",
           ToString(x.type()));
  }
  return x;
}

std::span<const Op> LinalgOps() {
  static const auto* const kOps = [] {
    auto* ops = new std::vector<Op>;
    for (const auto part : {ProductOps(), NormOps(), DecompositionOps()}) {
      ops->insert(ops->end(), part.begin(), part.end());
    }
    return ops;
  }();
  return *kOps;
}

}  // namespace tensord::ops
