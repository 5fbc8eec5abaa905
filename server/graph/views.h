// Primitives that make values from nothing or rearrange them. Each checks its shapes and rejects
// what does not fit. Axes are already in range.
#pragma once

#include <span>

#include "server/graph/graph.h"
#include "server/graph/literal.h"

namespace tensord::graph {

Value Input(Graph& graph, int32_t slot, const ir::TensorType& type, const ir::Strides& strides);
Value Constant(Graph& graph, const Literal& literal, ir::DType dtype, const ir::Shape& shape = {});
// A view of x if it is a constant, and otherwise x. Only this may be stored: a constant also serves
// as a slice's start, and as a map's input of any shape, where a buffer could not stand in for it.
Value Storable(Value x);
// int64.
Value Iota(Graph& graph, const ir::Shape& shape);

ir::Shape BroadcastShapes(const ir::Shape& left, const ir::Shape& right);
Value Broadcast(Value x, const ir::Shape& shape);
Value Reshape(Value x, const ir::Shape& shape);
Value Transpose(Value x, const ir::Dims& order);
Value SwapAxes(Value x, int first, int second);

// On each axis, the positions start + i * step for i below size.
struct Region {
  ir::Dims starts;
  ir::Shape sizes;
  ir::Dims steps;
};

Value Slice(Value x, const Region& region);
// `value` has x's dtype and broadcasts to the region.
Value Update(Value x, Value value, const Region& region);
// The parts have one dtype.
Value Concat(std::span<const Value> parts, int axis);

}  // namespace tensord::graph
