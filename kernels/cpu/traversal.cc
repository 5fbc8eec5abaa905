#include "kernels/cpu/traversal.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

namespace tensord::kernels::cpu {

int64_t RowCount(const Geometry& geometry) {
  const ir::Shape& shape = geometry.shape;
  return std::reduce(shape.begin(), shape.begin() + geometry.row_rank, int64_t{1},
                     std::multiplies());
}

int64_t ColumnCount(const Geometry& geometry) {
  const ir::Shape& shape = geometry.shape;
  return std::reduce(shape.begin() + geometry.row_rank, shape.end(), int64_t{1}, std::multiplies());
}

Order OrderOf(const Geometry& geometry) {
  constexpr int64_t kFewestLanes = 8;
  const ir::Shape& shape = geometry.shape;
  const int row_axis = geometry.row_rank - 1;
  if (row_axis < 0 || geometry.row_rank == std::ssize(shape)) return Order::kRowMajor;
  if (shape[row_axis] < kFewestLanes || ir::ElementCount(shape) == 0) return Order::kRowMajor;
  int votes = 0;
  for (const Argument& operand : geometry.operands) {
    if (operand.strides == nullptr) continue;
    const int64_t along_rows = std::abs((*operand.strides)[row_axis]);
    const int64_t along_columns = std::abs(operand.strides->back());
    if (along_rows != 0 && along_columns != 0) votes += along_rows < along_columns ? 1 : -1;
  }
  return votes > 0 ? Order::kColumnMajor : Order::kRowMajor;
}

Accessor Bind(const Argument& argument, int element_size, const Geometry& geometry, Order order) {
  ir::Shape shape = geometry.shape;
  ir::Strides strides = *argument.strides;
  if (order == Order::kColumnMajor) {
    std::rotate(shape.begin(), shape.begin() + geometry.row_rank, shape.end());
    std::rotate(strides.begin(), strides.begin() + geometry.row_rank, strides.end());
  }
  return {argument, element_size, std::move(shape), std::move(strides)};
}

}  // namespace tensord::kernels::cpu
