// The gradients of products. They divide by nothing, so they hold at factors of 0, to any order.
#pragma once

#include "server/graph/views.h"

namespace tensord::graph {

// For each real element, the product of the others along the axis.
Value ProductOfOthers(Value x, int axis);
// For x, given the gradient g for its running product.
Value RunningProductGradient(Value x, Value g, int axis);

inline Value Reverse(Value x, int axis) {
  return SliceAxis(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
}

}  // namespace tensord::graph
