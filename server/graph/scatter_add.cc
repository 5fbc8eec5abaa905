#include "server/graph/scatter_add.h"

#include <limits>
#include <utility>

#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

// The host can instead keep a total for each element of x. That is several times faster, unless x
// is far larger than the values, or many values share each position and so the cost of sorting it.
bool SortingPays(Value x, Value value, Value position) {
  const int64_t values = value.type().size();
  return x.graph().traits().is_accelerator || x.type().size() > 2 * values ||
         values > 4 * position.type().size();
}

// What brings equal positions together, in each line along the axis.
Value OrderOf(Value position, int axis, int64_t side) {
  const bool narrow = side <= std::numeric_limits<uint32_t>::max();
  const int last = position.rank() - 1;
  const Value keys =
      Cast(MoveAxis(position, axis, last), narrow ? ir::DType::kUInt32 : ir::DType::kUInt64);
  return MoveAxis(ArgSortKeys(keys), last, axis);
}

}  // namespace

Value CompactPositions(Value position, int axis) {
  if (position.node().primitive != Primitive::kBroadcast) return position;
  const Value own(position.graph(), position.node().inputs[0]);
  const ir::Shape shape = Splice(own.shape(), 0, 0, ir::Shape(position.rank() - own.rank(), 1));
  return Broadcast(Reshape(own, shape), WithSide(shape, axis, position.shape()[axis]));
}

bool AreDistinct(Value position, int axis) {
  const Node& node = position.node();
  if (position.shape()[axis] <= 1) return true;
  if (node.primitive == Primitive::kTranspose) {
    return AreDistinct({position.graph(), node.inputs[0]}, static_cast<int>(node.dims[axis]));
  }
  return (node.primitive == Primitive::kArgSort || node.primitive == Primitive::kTopK) &&
         axis == position.rank() - 1;
}

Value ScatterAdd(Value x, Value value, Value position, int axis) {
  position = CompactPositions(position, axis);
  const ir::Shape shape = WithSide(x.shape(), axis, position.shape()[axis]);
  value = Broadcast(value, shape);
  if (value.type().size() == 0) return Scatter(x, value, position, axis);
  if (AreDistinct(position, axis)) {
    return Scatter(x, Gather(x, position, axis) + value, position, axis);
  }
  if (ir::IsComplex(x.dtype())) {
    const Value real = ScatterAdd(Real(x), Real(value), position, axis);
    return Update(x, Complex(real, ScatterAdd(Imag(x), Imag(value), position, axis)), WholeOf(x));
  }
  Node node = {.primitive = Primitive::kScatter,
               .op = ir::ScalarOp::kAdd,
               .type = x.type(),
               .inputs = {Storable(x).id(), value.id(), Broadcast(position, shape).id()},
               .dims = {axis}};
  if (SortingPays(x, value, position)) {
    node.inputs.push_back(Broadcast(OrderOf(position, axis, x.shape()[axis]), shape).id());
  }
  return x.graph().Add(std::move(node));
}

Value ScatterSum(const ir::Shape& shape, Value value, Value position, int axis) {
  const Value zeros = Constant(value.graph(), false, value.dtype(), shape);
  position = CompactPositions(position, axis);
  // One position for each line is a comparison, which fuses with what reads the result.
  if (position.shape()[axis] == 1) {
    return Select(Equal(Broadcast(IotaAlong(zeros, axis), shape), position), value, zeros);
  }
  return AreDistinct(position, axis) ? Scatter(zeros, value, position, axis)
                                     : ScatterAdd(zeros, value, position, axis);
}

}  // namespace tensord::graph
