// The parts of the family "nn": one file each.
#pragma once

#include <span>

#include "server/ops/formula.h"

namespace tensord::ops {

std::span<const Op> ActivationOps();
std::span<const Op> AttentionOps();
std::span<const Op> ConvolutionOps();
std::span<const Op> PoolingOps();
std::span<const Op> LayerOps();
std::span<const Op> LossOps();
std::span<const Op> NormalizationOps();
std::span<const Op> OptimizerOps();

}  // namespace tensord::ops
