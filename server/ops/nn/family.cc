#include "server/ops/nn/family.h"

#include <vector>

namespace tensord::ops {

std::span<const Op> NeuralOps() {
  static const auto* const kOps = [] {
    auto* ops = new std::vector<Op>;
    const auto add = [&](std::span<const Op> part) {
      ops->insert(ops->end(), part.begin(), part.end());
    };
    add(ActivationOps());
    add(AttentionOps());
    add(ConvolutionOps());
    add(PoolingOps());
    add(LayerOps());
    add(NormalizationOps());
    add(LossOps());
    add(OptimizerOps());
    return ops;
  }();
  return *kOps;
}

}  // namespace tensord::ops
