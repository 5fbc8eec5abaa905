#include "server/graph/views.h"

#include <algorithm>
#include <numeric>

#include "server/graph/error.h"

namespace tensord::graph {
namespace {

using ir::Shape;
using ir::ToString;

// A scalar has one real number, so a complex constant is made of two.
Value ComplexConstant(Graph& graph, NodeId real, NodeId imag, const ir::TensorType& type) {
  return graph.Add({.primitive = Primitive::kMap,
                    .op = ir::ScalarOp::kComplex,
                    .type = type,
                    .inputs = {real, imag}});
}

bool IsComplexConstant(Value x) {
  const auto constant = [&](NodeId id) { return x.graph()[id].primitive == Primitive::kConstant; };
  return x.node().op == ir::ScalarOp::kComplex && std::ranges::all_of(x.node().inputs, constant);
}

Value View(Primitive primitive, Value x, const Shape& shape, const ir::Dims& dims = {}) {
  if (IsComplexConstant(x)) {
    return ComplexConstant(x.graph(), x.node().inputs[0], x.node().inputs[1], {x.dtype(), shape});
  }
  if (x.node().primitive == Primitive::kConstant) {
    return x.graph().Add(
        {.primitive = Primitive::kConstant, .slot = x.node().slot, .type = {x.dtype(), shape}});
  }
  return x.graph().Add(
      {.primitive = primitive, .type = {x.dtype(), shape}, .inputs = {x.id()}, .dims = dims});
}

bool Contains(int64_t side, int64_t start, int64_t size, int64_t step) {
  if (size == 0) return true;
  int64_t last = 0;
  if (__builtin_mul_overflow(size - 1, step, &last) || __builtin_add_overflow(last, start, &last)) {
    return false;
  }
  return std::min(start, last) >= 0 && std::max(start, last) < side;
}

void CheckRegion(Value x, const Region& region) {
  const size_t rank = x.shape().size();
  if (region.starts.size() != rank || region.sizes.size() != rank || region.steps.size() != rank) {
    Reject(ErrorKind::kValue, "{} needs {} starts, sizes and steps, but got {}, {} and {}",
           ToString(x.type()), rank, region.starts.size(), region.sizes.size(),
           region.steps.size());
  }
  CheckShape(region.sizes);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (region.steps[axis] == 0) Reject(ErrorKind::kValue, "the step on axis {} is 0", axis);
    if (!Contains(x.shape()[axis], region.starts[axis], region.sizes[axis], region.steps[axis])) {
      Reject(ErrorKind::kIndex, "{} elements from {} in steps of {} do not fit axis {} of {}",
             region.sizes[axis], region.starts[axis], region.steps[axis], axis, ToString(x.type()));
    }
  }
}

// A start or a step that reaches no element is not checked, so it is replaced by one that cannot
// overflow.
Window WindowOn(Value x, const Region& region) {
  CheckRegion(x, region);
  const bool empty = ir::ElementCount(region.sizes) == 0;
  Window window = {.sizes = region.sizes};
  for (size_t axis = 0; axis < region.sizes.size(); ++axis) {
    window.starts.push_back(
        Constant(x.graph(), empty ? 0 : region.starts[axis], ir::DType::kInt64));
    window.steps.push_back(region.sizes[axis] > 1 ? region.steps[axis] : 1);
  }
  return window;
}

Value AddWithWindow(Graph& graph, Node node, const Window& window) {
  for (const Value start : window.starts) node.inputs.push_back(start.id());
  node.dims = window.steps;
  return graph.Add(std::move(node));
}

}  // namespace

Value Input(Graph& graph, int32_t slot, const ir::TensorType& type, const ir::Strides& strides) {
  return graph.Add({.primitive = Primitive::kInput, .slot = slot, .type = type, .dims = strides});
}

Value Constant(Graph& graph, const Literal& literal, ir::DType dtype, const Shape& shape) {
  if (ir::IsComplex(dtype)) {
    const Value real = Constant(graph, ToComplex(literal).real(), PartOf(dtype));
    const Value imag = Constant(graph, ToComplex(literal).imag(), PartOf(dtype));
    return ComplexConstant(graph, real.id(), imag.id(), {dtype, shape});
  }
  const int32_t slot = graph.AddScalar(dtype, Encode(literal, dtype));
  return graph.Add({.primitive = Primitive::kConstant, .slot = slot, .type = {dtype, shape}});
}

Value Storable(Value x) {
  if (x.node().primitive != Primitive::kConstant && !IsComplexConstant(x)) return x;
  const Detour detour(x);
  return x.graph().Add({.primitive = Primitive::kBroadcast, .type = x.type(), .inputs = {x.id()}});
}

Value Iota(Graph& graph, const Shape& shape) {
  return graph.Add({.primitive = Primitive::kIota, .type = {ir::DType::kInt64, shape}});
}

Value IotaAlong(Value x, int axis) {
  return Iota(x.graph(), WithSide(Shape(x.rank(), 1), axis, x.shape()[axis]));
}

Shape BroadcastShapes(const Shape& left, const Shape& right) {
  const bool left_longer = left.size() >= right.size();
  Shape result = left_longer ? left : right;
  const Shape& shorter = left_longer ? right : left;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& side = result[result.size() - shorter.size() + axis];
    if (side == 1) side = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != side) {
      Reject(ErrorKind::kValue,
             "cannot broadcast {} with {}: sides {} and {} differ, and neither is 1",
             ToString(left), ToString(right), side, shorter[axis]);
    }
  }
  return result;
}

Value Broadcast(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  CheckShape(shape);
  if (BroadcastShapes(x.shape(), shape) != shape) {
    Reject(ErrorKind::kValue, "cannot broadcast {} to {}", ToString(x.type()), ToString(shape));
  }
  return View(Primitive::kBroadcast, x, shape);
}

Value Reshape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  CheckShape(shape);
  if (ir::ElementCount(shape) != x.type().size()) {
    Reject(ErrorKind::kValue, "cannot reshape {} to {}: {} elements are not {}", ToString(x.type()),
           ToString(shape), x.type().size(), ir::ElementCount(shape));
  }
  // Two reshapes are one, and often none: a reduction drops its axes and the caller restores them.
  if (x.node().primitive == Primitive::kReshape) {
    return Reshape({x.graph(), x.node().inputs[0]}, shape);
  }
  return View(Primitive::kReshape, x, shape);
}

Value Transpose(Value x, const ir::Dims& order) {
  if (order.size() != x.shape().size()) {
    Reject(ErrorKind::kValue, "axes {} do not name each axis of {}", ToString(order),
           ToString(x.type()));
  }
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape()[axis]);
  return View(Primitive::kTranspose, x, shape, order);
}

Value SwapAxes(Value x, int first, int second) {
  ir::Dims order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return Transpose(x, order);
}

Value MoveAxis(Value x, int from, int to) {
  ir::Dims order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  return Transpose(x, Splice(Splice(order, from, 1, {}), to, 0, {from}));
}

Shape WithSide(Shape shape, int axis, int64_t side) {
  shape[axis] = side;
  return shape;
}

Shape Splice(Shape shape, int axis, int count, const Shape& sides) {
  const auto* first = shape.begin() + axis;
  shape.insert(shape.erase(first, first + count), sides.begin(), sides.end());
  return shape;
}

Region WholeOf(Value x) { return {ir::Dims(x.rank(), 0), x.shape(), ir::Dims(x.rank(), 1)}; }

Region Along(Value x, int axis, int64_t start, int64_t size, int64_t step) {
  Region region = WholeOf(x);
  region.starts[axis] = start;
  region.sizes[axis] = size;
  region.steps[axis] = step;
  return region;
}

Window WindowOf(Value slice_or_update) {
  Graph& graph = slice_or_update.graph();
  const Node& node = slice_or_update.node();
  const bool reads = node.primitive == Primitive::kSlice;
  Window window = {{}, (reads ? node : graph[node.inputs[1]]).type.shape, node.dims};
  for (const NodeId start : std::span(node.inputs).last(node.dims.size())) {
    window.starts.emplace_back(graph, start);
  }
  return window;
}

Value Slice(Value x, const Window& window) {
  return AddWithWindow(
      x.graph(),
      {.primitive = Primitive::kSlice, .type = {x.dtype(), window.sizes}, .inputs = {x.id()}},
      window);
}

Value Slice(Value x, const Region& region) { return Slice(x, WindowOn(x, region)); }

Value Update(Value x, Value value, const Window& window) {
  const Value filled = Broadcast(value, window.sizes);
  return AddWithWindow(x.graph(),
                       {.primitive = Primitive::kUpdate,
                        .type = x.type(),
                        .inputs = {Storable(x).id(), filled.id()}},
                       window);
}

Value Update(Value x, Value value, const Region& region) {
  return Update(x, value, WindowOn(x, region));
}

Value Concat(std::span<const Value> parts, int axis) {
  Node node = {.primitive = Primitive::kConcat, .type = parts[0].type(), .dims = {axis}};
  Shape& shape = node.type.shape;
  shape[axis] = 0;
  for (const Value part : parts) {
    Shape expected = shape;
    if (part.rank() == node.type.rank()) expected[axis] = part.shape()[axis];
    if (part.shape() != expected) {
      Reject(ErrorKind::kValue, "cannot join {} and {} along axis {}: their other sides must match",
             ToString(parts[0].type()), ToString(part.type()), axis);
    }
    shape[axis] += part.shape()[axis];
    CheckShape(shape);
    node.inputs.push_back(part.id());
  }
  return parts[0].graph().Add(std::move(node));
}

Value Rotate(Value x, int axis, int64_t shift) {
  const int64_t side = x.shape()[axis];
  const int64_t wrapped = side == 0 ? 0 : (shift % side + side) % side;
  if (wrapped == 0) return x;
  return Concat(
      Values{SliceAxis(x, axis, side - wrapped, wrapped), SliceAxis(x, axis, 0, side - wrapped)},
      axis);
}

}  // namespace tensord::graph
