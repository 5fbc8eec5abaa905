// What convolution and pooling share: the attributes and checks of windows that slide over images.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kernels/ir/windows.h"
#include "server/ops/formula.h"

namespace tensord::ops {

// For the height and for the width.
using Pair = std::array<int64_t, 2>;

// An attribute of two numbers, or of one for both, and none below `least`.
Pair PairOf(const Call& call, std::string_view name, int64_t least);

// Rejects an x that is neither [batch, channels, height, width] nor one image of such a batch.
void CheckImages(Value x);

struct Window {
  Pair taps;
  Pair stride;
  Pair padding;
  Pair dilation = {1, 1};

  // Along the height (0) or the width (1) of x. Rejects a window that is larger than that, padded.
  ir::Slide Over(Value x, int side) const;
};

}  // namespace tensord::ops
