// The order of each dtype, as NumPy has it: NaN is greatest, the two zeros are equal, and complex
// numbers go by their real parts first, with those that hold a NaN last.
#pragma once

#include <cstdint>

#include "server/graph/graph.h"

namespace tensord::ops {

enum class Direction : uint8_t { kAscending, kDescending };
enum class Side : uint8_t { kLeft, kRight };

// Along the last axis. Of equals, the earliest comes first.
graph::Value ArgSort(graph::Value x, Direction direction = Direction::kAscending);
// Along the last axis of real numbers. -0 comes below 0, and every NaN loses its sign.
graph::Value SortUnstably(graph::Value x, Direction direction = Direction::kAscending);
// Where each of `values` would go in an ascending vector of its dtype. The result lies from 0 to
// the vector's size, even if that is not in order.
graph::Value InsertionPoints(graph::Value sorted, graph::Value values, Side side);

}  // namespace tensord::ops
