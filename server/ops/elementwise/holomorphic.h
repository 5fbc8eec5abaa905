#pragma once

#include <initializer_list>

#include "server/graph/graph.h"

namespace tensord::ops {

// As Map, for a power or a transcendental function of complex numbers of one shape. Its gradient is
// the function's own, and not that of the special cases in its formula.
graph::Value Holomorphic(ir::ScalarOp op, std::initializer_list<graph::Value> operands);

}  // namespace tensord::ops
