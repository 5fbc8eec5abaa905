#include <algorithm>

#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

Values Product(Call& call) {
  const Value x1 = call.Input("x1");
  const Value x2 = call.Input("x2");
  if (x1.rank() == 0 || x2.rank() == 0) {
    Reject(ErrorKind::kValue, "cannot multiply {} by {}: each needs at least one axis",
           ToString(x1.type()), ToString(x2.type()));
  }
  const int64_t depth = x1.shape().back();
  if (x2.shape()[std::max(x2.rank() - 2, 0)] != depth) {
    Reject(ErrorKind::kValue,
           "cannot multiply {} by {}: the left has {} columns, so the right needs {} rows",
           ToString(x1.type()), ToString(x2.type()), depth, depth);
  }
  // A vector is a matrix with a side of 1, which the result then drops.
  const Value product = Matmul(x1.rank() == 1 ? Reshape(x1, {1, depth}) : x1,
                               x2.rank() == 1 ? Reshape(x2, {depth, 1}) : x2);
  Shape shape = product.shape();
  if (x1.rank() == 1) shape.erase(shape.end() - 2);
  if (x2.rank() == 1) shape.pop_back();
  return {Reshape(product, shape)};
}

constexpr Op kOps[] = {
    {"matmul(x1: numeric, x2: numeric)",
     "The matrix product over the last two axes; the others broadcast. 16-bit floats add up in "
     "float32.",
     ShapeRule::kMatmul, Product},
};

}  // namespace

std::span<const Op> LinalgOps() { return kOps; }

}  // namespace tensord::ops
