// The order in which a launch visits its elements, chosen to follow memory.
#pragma once

#include <cstdint>

#include "kernels/cpu/accessor.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

int64_t RowCount(const Geometry& geometry);
int64_t ColumnCount(const Geometry& geometry);

// How a launch's elements are numbered.
enum class Order : uint8_t { kRowMajor, kColumnMajor };

// Column-major where neighbouring rows lie closer in memory than neighbouring columns, as when the
// first axis of a matrix is reduced.
Order OrderOf(const Geometry& geometry);

// For an argument that has a value for each element.
Accessor Bind(const Argument& argument, int element_size, const Geometry& geometry, Order order);

}  // namespace tensord::kernels::cpu
