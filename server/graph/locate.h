#pragma once

#include "server/graph/graph.h"

namespace tensord::graph {

// The order that undoes a transpose.
ir::Dims InverseOrder(const ir::Dims& order);

// From the outermost in memory to the innermost, as far as a short search can tell.
ir::Dims AxesInMemory(Value x);

// The elements of x at int64 coordinates, one for each axis, which are in range and broadcast
// together. It reads through x's views, where merging their axes for a Gather would copy all of x.
Value ElementsAt(Value x, Values coordinates);

}  // namespace tensord::graph
