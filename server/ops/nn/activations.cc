#include "server/ops/nn/family.h"

namespace tensord::ops {
namespace {

Values Softmax(Call& call) {
  const Value x = Widen(call.Input("x"));
  const int axis = call.Axis("axis", x);
  if (x.type().size() == 0) return {call.Input("x")};
  // The shift keeps Exp finite, and cancels out.
  const Value weights = Exp(x - Reduce(ReduceOp::kMax, x, {axis}));
  return {Cast(weights / Reduce(ReduceOp::kSum, weights, {axis}), call.dtype())};
}

constexpr Op kOps[] = {
    {"softmax(x: floating, axis: int = -1)", "exp(x), scaled so that it sums to 1 along axis.",
     ShapeRule::kAlongAxis, Softmax},
};

}  // namespace

std::span<const Op> ActivationOps() { return kOps; }

}  // namespace tensord::ops
