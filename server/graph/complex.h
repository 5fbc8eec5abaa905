// What the primitives of compute.h mean for complex numbers, as formulas on their parts.
#pragma once

#include <initializer_list>

#include "server/graph/graph.h"

namespace tensord::graph {

// From or to a complex dtype.
Value ComplexCast(Value x, ir::DType dtype);
// kNegate, kAbs, kAdd, kSubtract, kMultiply, kDivide, kEqual or kNotEqual. Rejects any other.
Value ComplexMap(ir::ScalarOp op, std::initializer_list<Value> operands);
Value ComplexReduce(ir::ReduceOp reduction, Value x, const ir::Dims& axes);
Value ComplexScan(ir::ReduceOp reduction, Value x, int axis);
Value ComplexMatmul(Value left, Value right);

}  // namespace tensord::graph
