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
inline Value Adjoint(Value x) { return Conj(Transposed(x)); }

// Of floating or complex matrices. Each gives the results of the op that it serves.
Value Inverse(Value x);
// The stacks are equal.
Value SolveEach(Value a, Value b);
Value Determinant(Value x);
Values Qr(Value x, bool complete);
Values Svd(Value x, bool full);
Values Eigh(Value x);
Values Eig(Value x);
// Descending, and real.
Value SingularValues(Value x);

std::span<const Op> ProductOps();
std::span<const Op> NormOps();
std::span<const Op> DecompositionOps();

}  // namespace tensord::ops
