#include "kernels/ir/layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tensord::ir {

std::string ToString(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ",")); }

std::string ToString(const TensorType& type) {
  return fmt::format("{}{}", Name(type.dtype), ToString(type.shape));
}

Strides DenseStrides(const Shape& shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool IsDense(const Shape& shape, const Strides& strides) {
  bool dense = true;
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    dense = dense && (shape[axis] == 1 || strides[axis] == expected);
    expected *= shape[axis];
  }
  return dense || expected == 0;
}

Dims Squeeze(const Dims& dims, const Shape& shape) {
  Dims kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) kept.push_back(dims[axis]);
  }
  return kept;
}

void Collapse(Shape& shape, Strides& strides) {
  size_t rank = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (rank > 0 && strides[rank - 1] == strides[axis] * shape[axis]) {
      shape[rank - 1] *= shape[axis];
    } else {
      shape[rank++] = shape[axis];
    }
    strides[rank - 1] = strides[axis];
  }
  shape.resize(rank);
  strides.resize(rank);
}

std::optional<Strides> ReshapeStrides(Shape from, Strides strides, const Shape& to) {
  if (IsDense(from, strides)) return DenseStrides(to);
  // Each new axis must be cut from a single run of the old ones.
  Collapse(from, strides);
  Strides result(to.size(), 0);
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    if (from.back() % to[axis] != 0) return std::nullopt;
    result[axis] = strides.back();
    from.back() /= to[axis];
    strides.back() *= to[axis];
    if (from.back() == 1) {
      from.pop_back();
      strides.pop_back();
    }
  }
  return result;
}

}  // namespace tensord::ir
