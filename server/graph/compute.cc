#include "server/graph/compute.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/ir/check.h"
#include "server/graph/complex.h"
#include "server/graph/error.h"

namespace tensord::graph {
namespace {

using ir::DType;
using ir::ScalarOp;
using ir::Shape;

Value AddMap(ScalarOp op, DType dtype, std::span<const Value> operands) {
  Node node = {.primitive = Primitive::kMap, .op = op, .type = {dtype, operands[0].shape()}};
  Shape& shape = node.type.shape;
  for (const Value operand : operands.subspan(1)) shape = BroadcastShapes(shape, operand.shape());
  for (const Value operand : operands) {
    const bool constant = operand.node().primitive == Primitive::kConstant;
    node.inputs.push_back((constant ? operand : Broadcast(operand, shape)).id());
  }
  return operands[0].graph().Add(std::move(node));
}

Value PartOf(ScalarOp part, Value x) {
  // Only inside one op: x may have failed by its other part, and then so must whatever reads it.
  if (x.node().op == ScalarOp::kComplex && x.id() >= x.graph().op_start) {
    return Broadcast({x.graph(), x.node().inputs[part == ScalarOp::kReal ? 0 : 1]}, x.shape());
  }
  return AddMap(part, ir::PartOf(x.dtype()), {&x, 1});
}

// In the dtype that back ends add and multiply it up in.
Value Accumulated(Value x) {
  if (IsFloating(x.dtype())) return Widen(x);
  return Cast(x, IsUnsigned(x.dtype()) ? DType::kUInt64 : DType::kInt64);
}

Shape BatchShape(Value x) { return {x.shape().begin(), x.shape().end() - 2}; }

}  // namespace

Value Cast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (ir::IsComplex(x.dtype()) || ir::IsComplex(dtype)) return ComplexCast(x, dtype);
  return AddMap(ScalarOp::kCast, dtype, {&x, 1});
}

Value Bitcast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : AddMap(ScalarOp::kBitcast, dtype, {&x, 1});
}

Value Copy(Value x) { return AddMap(ScalarOp::kCast, x.dtype(), {&x, 1}); }

Value Transfer(Value x) {
  if (x.node().device == x.graph().target.device) return x;
  return x.graph().Add(
      {.primitive = Primitive::kTransfer, .type = x.type(), .inputs = {Storable(x).id()}});
}

Value Widen(Value x) {
  if (!IsHalf(x.dtype())) return x;
  if (x.node().primitive != Primitive::kConstant) return Cast(x, DType::kFloat32);
  // Here and now, since broadcasting a computed value would end a kernel.
  const auto bits = static_cast<uint16_t>(x.graph().scalars()[x.node().slot]);
  const double number =
      x.dtype() == DType::kFloat16 ? ir::Float16{bits}.Widen() : ir::BFloat16{bits}.Widen();
  return Constant(x.graph(), number, DType::kFloat32, x.shape());
}

Value Map(ScalarOp op, std::initializer_list<Value> operands) {
  const DType dtype = std::rbegin(operands)->dtype();
  if (op == ScalarOp::kSelect) return AddMap(op, dtype, operands);
  if (ir::IsComplex(dtype)) return ComplexMap(op, operands);
  Values wide;
  for (const Value operand : operands) {
    TENSORD_CHECK(operand.dtype() == dtype);
    wide.push_back(Widen(operand));
  }
  if (IsComparison(op)) return AddMap(op, DType::kBool, wide);
  return Cast(AddMap(op, wide[0].dtype(), wide), dtype);
}

Value Real(Value x) { return ir::IsComplex(x.dtype()) ? PartOf(ScalarOp::kReal, x) : x; }

Value Imag(Value x) {
  if (ir::IsComplex(x.dtype())) return PartOf(ScalarOp::kImag, x);
  return Constant(x.graph(), false, x.dtype(), x.shape());
}

Value Conj(Value x) { return ir::IsComplex(x.dtype()) ? Complex(Real(x), -Imag(x)) : x; }

Value Complex(Value real, Value imag) {
  TENSORD_CHECK(real.dtype() == imag.dtype() && IsFloating(real.dtype()));
  return AddMap(ScalarOp::kComplex, ComplexOf(real.dtype()), Values{Widen(real), Widen(imag)});
}

Value Reduce(ir::ReduceOp reduction, Value x, ir::Dims axes) {
  std::ranges::sort(axes);
  if (ir::IsComplex(x.dtype())) return ComplexReduce(reduction, x, axes);
  const bool accumulates = reduction == ir::ReduceOp::kSum || reduction == ir::ReduceOp::kProduct;
  const bool position = reduction == ir::ReduceOp::kArgMin || reduction == ir::ReduceOp::kArgMax;
  Shape shape = x.shape();
  for (const int64_t axis : axes) {
    if (shape[axis] == 0 && !accumulates) {
      Reject(ErrorKind::kValue, "axis {} of {} is empty, so it has no {}", axis,
             ir::ToString(x.type()), Name(reduction));
    }
    shape[axis] = 1;
  }
  const Value wide = accumulates ? Accumulated(x) : Widen(x);
  const Value result = x.graph().Add({.primitive = Primitive::kReduce,
                                      .reduction = reduction,
                                      .type = {position ? DType::kInt64 : wide.dtype(), shape},
                                      .inputs = {wide.id()},
                                      .dims = axes});
  return position ? result : Cast(result, x.dtype());
}

Value Scan(ir::ReduceOp reduction, Value x, int axis) {
  if (x.shape()[axis] <= 1) return x;
  if (ir::IsComplex(x.dtype())) return ComplexScan(reduction, x, axis);
  const Value wide = Accumulated(x);
  return Cast(x.graph().Add({.primitive = Primitive::kScan,
                             .reduction = reduction,
                             .type = wide.type(),
                             .inputs = {wide.id()},
                             .dims = {axis}}),
              x.dtype());
}

bool MayUseTf32(Value x) {
  const Graph& graph = x.graph();
  return graph.settings.tf32 && graph.traits().is_accelerator && x.dtype() == DType::kFloat32;
}

Value Matmul(Value left, Value right) {
  if (ir::IsComplex(left.dtype())) return ComplexMatmul(left, right);
  Shape shape = BroadcastShapes(BatchShape(left), BatchShape(right));
  const bool native = left.graph().traits().multiplies_halves;
  const Value a = native ? left : Widen(left);
  const Value b = native ? right : Widen(right);
  shape.push_back(a.shape()[a.rank() - 2]);
  shape.push_back(b.shape().back());
  const Value product = a.graph().Add({.primitive = Primitive::kMatmul,
                                       .tf32 = MayUseTf32(a),
                                       .type = {a.dtype(), shape},
                                       .inputs = {a.id(), b.id()}});
  return Cast(product, left.dtype());
}

Value TopK(Value x, int64_t k) {
  return x.graph().Add({.primitive = Primitive::kTopK,
                        .type = {DType::kInt64, WithSide(x.shape(), x.rank() - 1, k)},
                        .inputs = {Widen(x).id()}});
}

Value SortKeys(Value keys) {
  return keys.graph().Add(
      {.primitive = Primitive::kSort, .type = keys.type(), .inputs = {keys.id()}});
}

Value ArgSortKeys(Value keys) {
  return keys.graph().Add({.primitive = Primitive::kArgSort,
                           .type = {DType::kInt64, keys.shape()},
                           .inputs = {keys.id()}});
}

Value Nonzero(Value mask, int64_t count) {
  return mask.graph().Add({.primitive = Primitive::kNonzero,
                           .type = {DType::kInt64, {count}},
                           .inputs = {Flatten(mask).id()}});
}

Value OnHost(Value x, absl::FunctionRef<Value(Value)> build) {
  Graph& graph = x.graph();
  if (graph.target.device == graph.host()) return build(x);
  const auto there = [&] {
    const Detour detour(graph, {graph.host(), true});
    return build(Transfer(x));
  };
  return Transfer(there());
}

Value RunRoutine(ir::Routine routine, std::initializer_list<Value> operands,
                 const ir::TensorType& result, int64_t parameter) {
  return OnHost(*operands.begin(), [&](Value first) {
    Node node = {.primitive = Primitive::kRoutine,
                 .fallback = first.graph().target.falls_back,
                 .type = result,
                 .inputs = {first.id()},
                 .dims = {static_cast<int64_t>(routine), parameter}};
    for (const Value other : std::span(operands).subspan(1))
      node.inputs.push_back(Transfer(other).id());
    return first.graph().Add(std::move(node));
  });
}

Value CheckIndex(Value index, Value x, int axis) {
  const int64_t side = x.shape()[axis];
  if (side == 0 && index.type().size() > 0) {
    Reject(ErrorKind::kIndex, "axis {} of {} is empty, so no index is in range", axis,
           ir::ToString(x.type()));
  }
  if (index.dtype() == DType::kUInt64) {  // Must not wrap to a valid negative index.
    index = Map(ScalarOp::kMinimum, {index, Like(index, std::numeric_limits<int64_t>::max())});
  }
  index = Cast(index, DType::kInt64);
  return Map(ScalarOp::kCheckIndex, {index, Like(index, side)});
}

Value CheckBelow(Value numbers, int64_t limit, Complaint complaint, const ir::Dims& parameters) {
  const Value checked = Map(ScalarOp::kCheckIndex, {numbers, Like(numbers, limit)});
  Node& node = checked.graph()[checked.id()];
  node.complaint = complaint;
  node.dims = parameters;
  return checked;
}

Value Gather(Value x, Value position, int axis) {
  const Shape shape = BroadcastShapes(WithSide(x.shape(), axis, 1), position.shape());
  const Value source = Broadcast(x, WithSide(shape, axis, x.shape()[axis]));
  return x.graph().Add({.primitive = Primitive::kGather,
                        .type = {x.dtype(), shape},
                        .inputs = {source.id(), Broadcast(position, shape).id()},
                        .dims = {axis}});
}

Value Scatter(Value x, Value value, Value position, int axis) {
  const Shape shape = WithSide(x.shape(), axis, position.shape()[axis]);
  return x.graph().Add(
      {.primitive = Primitive::kScatter,
       .type = x.type(),
       .inputs = {Storable(x).id(), Broadcast(value, shape).id(), Broadcast(position, shape).id()},
       .dims = {axis}});
}

}  // namespace tensord::graph
