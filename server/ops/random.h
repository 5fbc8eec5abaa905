// Element i of a draw depends on the key and on i alone, so every back end, thread count and fusion
// gives the same bits.
#pragma once

#include "server/ops/formula.h"

namespace tensord::ops {

// 64 random bits for each element, from the call's key. A draw that needs more takes them from
// another `stream`.
Value RandomBits(const Call& call, const Shape& shape, uint64_t stream = 0);
// In [0, 1), on the finest even grid that `dtype` holds exactly; widened, if that has 16 bits.
Value RandomUnit(Value bits, DType dtype);
// The int64 numbers below `count`, in random order.
Value RandomPermutation(const Call& call, int64_t count);

}  // namespace tensord::ops
