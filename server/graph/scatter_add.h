#pragma once

#include "server/graph/graph.h"

namespace tensord::graph {

// An update of the numbers x, with `value` added where Gather would read; the arguments are as for
// Scatter. Values that meet add up as in a sum, with the same bits in every run.
Value ScatterAdd(Value x, Value value, Value position, int axis);

// The same into zeros of `shape`.
Value ScatterSum(const ir::Shape& shape, Value value, Value position, int axis);

// With a side of 1 on each axis, other than `axis`, that it is only repeated along.
Value CompactPositions(Value position, int axis);
// Whether it is known that no line along the axis has a position twice.
bool AreDistinct(Value position, int axis);

}  // namespace tensord::graph
