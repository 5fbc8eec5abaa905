// Shapes, and where a tensor's elements lie in its buffer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "kernels/ir/dtype.h"

namespace tensord::ir {

inline constexpr int kMaxRank = 32;
// Far above any memory, and low enough that no product of a side and a stride overflows.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

using Dims = absl::InlinedVector<int64_t, 4>;
using Shape = Dims;
// Counted in elements. Negative reverses an axis, and 0 broadcasts it.
using Strides = Dims;

inline int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t side : shape) count *= side;
  return count;
}

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ElementCount(shape); }
  int64_t bytes() const { return size() * SizeOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

// "[2,3]" and "float32[2,3]".
std::string ToString(const Dims& dims);
std::string ToString(const TensorType& type);

// Row-major strides.
Strides DenseStrides(const Shape& shape);
bool IsDense(const Shape& shape, const Strides& strides);

// The entries of `dims` on the axes where `shape` is not 1.
Dims Squeeze(const Dims& dims, const Shape& shape);
inline Shape Squeeze(const Shape& shape) { return Squeeze(shape, shape); }

// Merges neighbouring axes that one stride can walk, and drops sides of 1.
void Collapse(Shape& shape, Strides& strides);

// Strides that show the same elements in the same order as `to`, if there are any.
std::optional<Strides> ReshapeStrides(Shape from, Strides strides, const Shape& to);

}  // namespace tensord::ir
