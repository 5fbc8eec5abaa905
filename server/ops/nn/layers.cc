#include <cmath>

#include "server/graph/loop.h"
#include "server/ops/nn/family.h"
#include "server/ops/nn/shared.h"
#include "server/ops/random.h"

namespace tensord::ops {
namespace {

Value Transposed(Value matrix) { return SwapAxes(matrix, 0, 1); }

// [..., n] times the transpose of [m, n], in 32 bits or more. As one product of matrices, whose
// rule lays the weight's gradient out as the weight is, for the optimiser to read in order.
Value Project(Value x, Value weight) {
  const Shape batch(x.shape().begin(), x.shape().end() - 1);
  const Value rows = Reshape(Native(x), {ir::ElementCount(batch), x.shape().back()});
  weight = Native(weight);
  const auto rule = [](const graph::Pullback& pullback) {
    return Values{Matmul(pullback.gradient, pullback.operands[1]),
                  Matmul(Transposed(pullback.gradient), pullback.operands[0])};
  };
  const Value product = WithGradient(Matmul(rows, Transposed(weight)), {rows, weight}, rule);
  return Widen(Reshape(product, WithSide(x.shape(), x.rank() - 1, weight.shape()[0])));
}

Value RequireShape(const Call& call, std::string_view name, const Shape& shape) {
  const Value operand = call.Input(name);
  if (operand.shape() != shape) {
    Reject(ErrorKind::kValue, "{} must have the shape {}, but got {}", name, ToString(shape),
           ToString(operand.type()));
  }
  return operand;
}

Value WithBias(const Call& call, Value y) {
  if (!call.HasInput("bias")) return y;
  return y + Widen(Broadcast(RequireShape(call, "bias", {y.shape().back()}), y.shape()));
}

Values Linear(Call& call) {
  const Value x = call.Input("x");
  const Value weight = call.Input("weight");
  if (x.rank() == 0 || weight.rank() != 2 || weight.shape()[1] != x.shape().back()) {
    Reject(ErrorKind::kValue,
           "cannot apply the weight {} to {}: the weight must be [out, in], and x [..., in]",
           ToString(weight.type()), ToString(x.type()));
  }
  return {Cast(WithBias(call, Project(x, weight)), call.dtype())};
}

Values Embedding(Call& call) {
  const Value weight = call.Input("weight");
  const Value indices = call.Input("indices");
  if (weight.rank() != 2) {
    Reject(ErrorKind::kValue, "weight must be a matrix, but got {}", ToString(weight.type()));
  }
  const Value positions = CheckPosition(Reshape(indices, {indices.type().size(), 1}), weight, 0);
  Value rows = Gather(weight, positions, 0);
  if (call.Has("padding_index")) {
    const int64_t count = weight.shape()[0];
    const int64_t padding = call.Int("padding_index");
    if (padding < -count || padding >= count) {
      Reject(ErrorKind::kIndex, "padding_index {} is out of range for {}", padding,
             ToString(weight.type()));
    }
    const Value padded = Equal(positions, Like(positions, padding < 0 ? padding + count : padding));
    rows = WithGradient(rows, {rows, padded}, [](const graph::Pullback& pullback) {
      return Values{Select(pullback.operands[1], 0, pullback.gradient)};
    });
  }
  return {Reshape(rows, Splice(weight.shape(), 0, 1, indices.shape()))};
}

Values Dropout(Call& call) {
  constexpr int64_t kPrecision = 53;
  const Value x = call.Input("x");
  const double p = Fraction(call, "p");
  const Value bits = RandomBits(call, x.shape());
  const Value draw = Map(ScalarOp::kShiftRight, {bits, Like(bits, 64 - kPrecision)});
  const Value dropped = Less(draw, Like(draw, static_cast<int64_t>(std::ldexp(p, kPrecision))));
  return {Cast(Select(dropped, 0, Widen(x) * (p < 1 ? 1 / (1 - p) : 0)), x.dtype())};
}

// Its row is the input's part of the gates, and its constant the recurrent weight.
graph::LoopResults LstmStep(const graph::LoopOperands& step) {
  const Value weight = step.constants[0];
  const Value gates = step.rows[0] + Project(step.state[0], weight);
  const int64_t size = weight.shape()[1];
  const auto gate = [&](int64_t number) { return SliceAxis(gates, 1, number * size, size); };
  const auto squash = [](Value x) { return Map(ScalarOp::kTanh, {x}); };
  const Value c = Sigmoid(gate(1)) * step.state[1] + Sigmoid(gate(0)) * squash(gate(2));
  const Value h = Cast(Sigmoid(gate(3)) * squash(c), weight.dtype());
  return {{h, c}, {h}};
}

Values Lstm(Call& call) {
  const Value x = call.Input("x");
  const Value h = call.Input("h");
  if (x.rank() != 3 || h.rank() != 2 || h.shape()[0] != x.shape()[1]) {
    Reject(ErrorKind::kValue,
           "x must be [length, batch, features] and h [batch, size], but got {} and {}",
           ToString(x.type()), ToString(h.type()));
  }
  const int64_t size = h.shape()[1];
  const Value c = RequireShape(call, "c", h.shape());
  const Value input_weight = RequireShape(call, "weight_ih", {4 * size, x.shape()[2]});
  const Value weight = Native(RequireShape(call, "weight_hh", {4 * size, size}));
  // One large product serves every step.
  const Value inputs = WithBias(call, Project(x, input_weight));
  const auto [state, rows, _] =
      graph::Sweep({call.graph(), {Native(h), Widen(c)}, {inputs}, {weight}},
                   {.count = x.shape()[0], .reverse = call.Bool("reverse")}, LstmStep);
  return {Cast(rows[0], x.dtype()), Cast(state[0], x.dtype()), Cast(state[1], x.dtype())};
}

constexpr Op kOps[] = {
    {"linear(x: floating, weight: floating, bias: floating = none)",
     "x @ weight.T + bias, for x [..., in], weight [out, in] and bias [out].", ShapeRule::kLinear,
     Linear},
    {"embedding(indices: index, weight: floating, padding_index: int = none)",
     "The rows of weight at indices, none of which may be negative. The row at padding_index gets "
     "no gradient.",
     ShapeRule::kEmbedding, Embedding},
    {"dropout(x: floating, p: float = 0.5, seed: int = none)",
     "Zeroes each element with probability p, and divides the rest by 1 - p.",
     ShapeRule::kBroadcast, Dropout},
    {"lstm(x: floating, h: floating, c: floating, weight_ih: floating, weight_hh: floating, "
     "bias: floating = none, reverse: bool = false)",
     "A long short-term memory over x [length, batch, features], from the state h and c, each "
     "[batch, size]. Gives every step's h, and the last h and c. The weights and the bias stack "
     "the input, forget, cell and output gates.",
     ShapeRule::kAsk, Lstm, 3},
};

}  // namespace

std::span<const Op> LayerOps() { return kOps; }

}  // namespace tensord::ops
