// Skeleton::kPooling. Images and results have three axes: plane, y and x. No operand is empty.
#pragma once

#include <cstdint>

#include "kernels/ir/windows.h"

namespace tensord::ir {

enum class PoolingForm : uint8_t {
  // These take images, and have a result for each window.
  kMax,
  kArgMax,  // The int64 row-major position in its plane of the first greatest. NaN is greatest.
  kMean,    // Of all the taps: those outside the image count as zeros.
  // These take results, and add them up in images.
  kRoute,   // Each goes to one position, from a second operand that kArgMax made.
  kSpread,  // Each is shared equally among its window's taps.
};

constexpr bool MakesImages(PoolingForm form) { return form >= PoolingForm::kRoute; }

// The launch's parameters. The dilation is 1, 32 bits count the taps of a side, and every window
// has a tap inside the image.
struct Pooling {
  int64_t planes;
  Slide y;
  Slide x;
};

}  // namespace tensord::ir
