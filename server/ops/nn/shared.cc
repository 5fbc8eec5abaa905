#include "server/ops/nn/shared.h"

#include <cmath>

namespace tensord::ops {

Value CheckPosition(Value index, Value x, int axis) {
  if (IsUnsigned(index.dtype())) return CheckIndex(index, x, axis);
  index = Cast(index, DType::kInt64);
  const Value side = Like(index, x.shape()[axis]);
  // Lowering a negative one takes it out of range. The mark has the error raise it again.
  const Value checked = CheckIndex(Select(index < 0, index - side, index), x, axis);
  checked.graph()[checked.id()].dims = {1};
  return checked;
}

double NotNegative(const Call& call, std::string_view name) {
  const double number = call.Float(name);
  if (number < 0 || !std::isfinite(number)) {
    Reject(ErrorKind::kValue, "{} must be finite and not negative, but got {}", name, number);
  }
  return number;
}

double Fraction(const Call& call, std::string_view name) {
  const double number = call.Float(name);
  if (number < 0 || number > 1 || std::isnan(number)) {
    Reject(ErrorKind::kValue, "{} must be from 0 to 1, but got {}", name, number);
  }
  return number;
}

}  // namespace tensord::ops
