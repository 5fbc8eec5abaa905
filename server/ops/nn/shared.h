// What the formulas of several parts of the family share.
#pragma once

#include <string_view>

#include "server/graph/gradient.h"
#include "server/ops/elementwise/real_math.h"
#include "server/ops/formula.h"

namespace tensord::ops {

// These two take float32 or float64.
Value Sigmoid(Value x);
// The axis must not be empty.
Value LogSoftmax(Value x, int axis);

// x, in a dtype that its device's products and special kernels take. Widening it after a transpose
// would be slower.
inline Value Native(Value x) { return x.graph().traits().multiplies_halves ? x : Widen(x); }

// The axes stay, as sides of 1.
inline Value MeanOver(Value x, const ir::Dims& axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x.shape()[axis]);
  return Reduce(ReduceOp::kSum, x, axes) / Like(x, count);
}

// Positions on an axis of x. Unlike with CheckIndex, a negative one is out of range.
Value CheckPosition(Value index, Value x, int axis);

// Attributes that must be finite and not negative, or from 0 to 1.
double NotNegative(const Call& call, std::string_view name);
double Fraction(const Call& call, std::string_view name);

}  // namespace tensord::ops
