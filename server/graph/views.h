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
inline Value ZerosLike(Value x) { return Constant(x.graph(), false, x.dtype(), x.shape()); }
// int64.
Value Iota(Graph& graph, const ir::Shape& shape);
// The int64 positions on one axis of x, with sides of 1 on its others.
Value IotaAlong(Value x, int axis);

ir::Shape BroadcastShapes(const ir::Shape& left, const ir::Shape& right);
Value Broadcast(Value x, const ir::Shape& shape);
Value Reshape(Value x, const ir::Shape& shape);
Value Transpose(Value x, const ir::Dims& order);
Value SwapAxes(Value x, int first, int second);
// The other axes keep their order.
Value MoveAxis(Value x, int from, int to);
inline Value Flatten(Value x) { return Reshape(x, {x.type().size()}); }

ir::Shape WithSide(ir::Shape shape, int axis, int64_t side);
// `shape`, with `sides` in place of `count` axes from `axis` on.
ir::Shape Splice(ir::Shape shape, int axis, int count, const ir::Shape& sides);

// On each axis, the positions start + i * step for i below size.
struct Region {
  ir::Dims starts;
  ir::Shape sizes;
  ir::Dims steps;
};

Region WholeOf(Value x);
// All of x on every axis but one.
Region Along(Value x, int axis, int64_t start, int64_t size, int64_t step = 1);

// A region that is known to fit, with int64 constants as its starts.
struct Window {
  Values starts;
  ir::Shape sizes;
  ir::Dims steps;
};

Window WindowOf(Value slice_or_update);

Value Slice(Value x, const Region& region);
Value Slice(Value x, const Window& window);
inline Value SliceAxis(Value x, int axis, int64_t start, int64_t size, int64_t step = 1) {
  return Slice(x, Along(x, axis, start, size, step));
}
// `value` has x's dtype and broadcasts to the region.
Value Update(Value x, Value value, const Region& region);
Value Update(Value x, Value value, const Window& window);
// The parts have one dtype.
Value Concat(std::span<const Value> parts, int axis);
// Moves each entry `shift` places along the axis, and those at its end round to its start.
Value Rotate(Value x, int axis, int64_t shift);

}  // namespace tensord::graph
