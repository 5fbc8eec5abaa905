// What the files of the linalg family share.
#pragma once

#include <span>

#include "server/ops/formula.h"

namespace tensord::ops {

// Rejects fewer than two axes.
Value RequireMatrices(Value x);
// Also rejects matrices that are not square.
Value RequireSquare(Value x);

inline int64_t Rows(Value x) { return x.shape()[x.rank() - 2]; }
inline int64_t Columns(Value x) { return x.shape().back(); }
// The shape of x's stack, followed by `sides`.
inline Shape Stacked(Value x, const Shape& sides) {
  return Splice(x.shape(), x.rank() - 2, 2, sides);
}
inline Value Transposed(Value x) { return SwapAxes(x, x.rank() - 2, x.rank() - 1); }

// Of floating or complex matrices.
Value Inverse(Value x);
// Descending, and real.
Value SingularValues(Value x);

std::span<const Op> ProductOps();
std::span<const Op> NormOps();
std::span<const Op> DecompositionOps();

}  // namespace tensord::ops
