#include <algorithm>

#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

Values ReshapeTo(Call& call) {
  const Value x = call.Input("x");
  Shape shape = call.Ints("shape");
  if (auto* unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    if (std::ranges::count(shape, -1) > 0) {
      Reject(ErrorKind::kValue, "shape {} has more than one -1", ToString(call.Ints("shape")));
    }
    graph::CheckShape(shape);
    const int64_t known = ir::ElementCount(shape);
    if (known == 0 || x.type().size() % known != 0) {
      Reject(ErrorKind::kValue, "cannot reshape {} to {}: no single side fits the -1",
             ToString(x.type()), ToString(call.Ints("shape")));
    }
    *unknown = x.type().size() / known;
  }
  return {Reshape(x, shape)};
}

Values Permute(Call& call) {
  const Value x = call.Input("x");
  ir::Dims order = call.Axes("axes", x);
  if (!call.Has("axes")) std::ranges::reverse(order);
  return {Transpose(x, order)};
}

Values BroadcastTo(Call& call) { return {Broadcast(call.Input("x"), call.Ints("shape"))}; }

Values Join(Call& call) {
  const Values parts = call.Inputs("parts");
  return {graph::Concat(parts, call.Axis("axis", parts[0]))};
}

constexpr Op kOps[] = {
    {"reshape(x: any, shape: ints)",
     "The elements of x, in row-major order, in another shape. One side may be -1.",
     ShapeRule::kReshape, ReshapeTo},
    {"transpose(x: any, axes: ints = none)", "x with its axes in the given order, or reversed.",
     ShapeRule::kTranspose, Permute},
    {"broadcast_to(x: any, shape: ints)", "x, repeated to fill shape.", ShapeRule::kBroadcastTo,
     BroadcastTo},
    {"concat(*parts: any, axis: int = 0)", "The parts, joined along an axis that they have.",
     ShapeRule::kConcat, Join},
};

}  // namespace

std::span<const Op> ManipulationOps() { return kOps; }

}  // namespace tensord::ops
