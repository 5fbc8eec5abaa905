// Trainable gates: from logits to coefficients, and one layer on its own.
#include <algorithm>

#include "server/graph/gradient.h"
#include "server/ops/logic/family.h"
#include "server/ops/logic/fused.h"
#include "server/ops/logic/layered.h"
#include "server/ops/logic/network.h"

namespace tensord::ops {
namespace {

constexpr int64_t kFunctions = 16;

// A row of coefficients for each of these int64 functions. Function g answers the
// bits a and b with bit 3 - (2a + b) of g.
Value CoefficientsOf(Value functions, DType dtype) {
  const int64_t count = functions.type().size();
  const Value g = Broadcast(Reshape(functions, {count, 1}), {count, ir::kGateCoefficients});
  const Value term = Broadcast(IotaAlong(g, 1), g.shape());
  const Value one = Like(g, int64_t{1});
  const auto answer = [&](int64_t a, int64_t b) {
    return Map(ScalarOp::kShiftRight, {g, Like(g, 3 - (2 * a + b))}) & one;
  };
  // Term 1 is a's, 2 is b's and 3 their product's. Each is a difference of answers along those.
  const auto along = [&](int64_t bit, Value at_0, Value at_1) {
    return Select(Equal(term & Like(g, bit), Like(g, bit)), at_1 - at_0, at_0);
  };
  return Cast(along(2, along(1, answer(0, 0), answer(1, 0)), along(1, answer(0, 1), answer(1, 1))),
              dtype);
}

// From [gates, 16] to [gates, 4].
Value Fold(Value logits, bool hard) {
  if (hard) {
    return CoefficientsOf(Reduce(ReduceOp::kArgMax, logits, {1}), logits.dtype());
  }
  const Value weights = Exp(logits - StopGradient(Reduce(ReduceOp::kMax, logits, {1})));
  return Matmul(weights / Reduce(ReduceOp::kSum, weights, {1}),
                CoefficientsOf(Iota(logits.graph(), {kFunctions}), logits.dtype()));
}

Value AsRows(Value logits) {
  return Reshape(logits, {logits.type().size() / kFunctions, kFunctions});
}

// The logits must end in [gates, 16], and the wires be [gates, 2].
void CheckLayer(std::string_view name, Value logits, Value wires) {
  if (logits.rank() < 2 || logits.shape().back() != kFunctions) {
    Reject(ErrorKind::kValue, "{} needs 16 logits for each gate, but got {}", name,
           ToString(logits.type()));
  }
  const int64_t gates = logits.shape().end()[-2];
  if (wires.shape() != Shape{gates, 2}) {
    Reject(ErrorKind::kValue, "{} has logits for {} gates, so it needs wires [{},2], but got {}",
           name, gates, gates, ToString(wires.type()));
  }
}

absl::Status ComplainOfOwnWire(std::span<const int64_t> inputs, int64_t offender) {
  return graph::MakeError(
      ErrorKind::kIndex, fmt::format("the layer has a wire to input {}, but its inputs are 0 to {}",
                                     static_cast<int32_t>(offender), inputs[0] - 1));
}

Values GateLayer(Call& call) {
  const Value x = Widen(call.Input("x"));
  const Value logits = Widen(call.Input("logits"));
  Value wires = call.Input("wires");
  CheckLayer("the layer", logits, wires);
  const int64_t inputs = x.rank() == 0 ? 0 : x.shape().back();
  if (inputs < 1 || !graph::Fits(inputs, DType::kInt32)) {
    Reject(ErrorKind::kValue, "the layer needs from 1 to 2^31 - 1 inputs on x's last axis, not {}",
           ToString(x.type()));
  }
  const Value coefficients = Fold(AsRows(logits), call.Bool("hard"));
  wires = CheckWires(NarrowWires(wires), 0, inputs, ComplainOfOwnWire, {inputs});

  const int64_t gates = wires.shape()[0];
  const ir::GateNetwork network = {.cells = LooseCells(x), .update = {gates}};
  if (logits.rank() == 2 && gates > 0 && IsFused(network, x)) {
    const Value y =
        RunFused(network, {Reshape(x, {1, 1, network.cells.count(), inputs}), coefficients,
                           Cast(wires, DType::kInt32), NoKey(call.graph()), NoStep(call.graph())});
    return {Reshape(Cast(y, call.dtype()), WithSide(x.shape(), x.rank() - 1, gates))};
  }

  const int rank = std::max(x.rank(), logits.rank() - 1);
  const auto with_rank = [](Value value, int wanted) {
    return Reshape(value, Splice(value.shape(), 0, 0, Shape(wanted - value.rank(), 1)));
  };
  const Value y = ApplyGates(
      with_rank(x, rank),
      Reshape(coefficients, WithSide(logits.shape(), logits.rank() - 1, ir::kGateCoefficients)),
      with_rank(wires, rank + 1), rank - 1);
  return {Cast(y, call.dtype())};
}

// `sides` are those that its logits must have before the gates.
void CheckMember(const std::string& name, Value logits, Value wires, const Shape& sides) {
  if (!IsFloating(logits.dtype()) || !IsInteger(wires.dtype())) {
    Reject(ErrorKind::kType, "{} needs floating logits and integer wires, but got {} and {}", name,
           ToString(logits.type()), ToString(wires.type()));
  }
  CheckLayer(name, logits, wires);
  const Shape wanted = Splice(sides, std::ssize(sides), 0, {wires.shape()[0], kFunctions});
  if (logits.shape() != wanted) {
    Reject(ErrorKind::kValue, "{} needs logits {}, {}, but got {}", name, ToString(wanted),
           sides.empty() ? "with no axis of kernels" : "with as many kernels as the first",
           ToString(logits.type()));
  }
  if (logits.type().size() == 0) Reject(ErrorKind::kValue, "{} has no gates", name);
}

Values PackGates(Call& call) {
  Values given = call.Inputs("further");
  given.insert(given.begin(), {call.Input("logits"), call.Input("wires")});
  const int64_t layers = std::ssize(given) / 2;
  const int64_t perception = call.Int("perception");
  if (perception < 0 || perception > layers) {
    Reject(ErrorKind::kValue, "perception is {}, but there are {} layers", perception, layers);
  }
  if (given.size() % 2 != 0) {
    Reject(ErrorKind::kType, "{} has logits but no wires", LayerName(layers, perception));
  }
  if (perception > 0 && given[0].rank() != 3) {
    Reject(ErrorKind::kValue, "perception layer 0 needs logits [kernels,gates,16], but got {}",
           ToString(given[0].type()));
  }
  DType dtype = DType::kFloat32;
  for (int64_t i = 0; i < layers; ++i) {
    CheckMember(LayerName(i, perception), given[2 * i], given[2 * i + 1],
                i < perception ? Shape{given[0].shape()[0]} : Shape());
    dtype = graph::Promote(dtype, given[2 * i].dtype());
  }
  Values logits;
  Values wires;
  for (int64_t i = 0; i < layers; ++i) {
    logits.push_back(Cast(AsRows(given[2 * i]), dtype));
    wires.push_back(NarrowWires(given[2 * i + 1]));
  }
  return {Fold(Concat(logits, 0), call.Bool("hard")), Concat(wires, 0)};
}

constexpr Op kOps[] = {
    {"gate_layer(x: floating, logits: floating, wires: index, hard: bool = false)",
     "A layer of logic gates on the last axis of x. Each reads the two inputs that its row of "
     "wires names, and mixes the 16 Boolean functions by the softmax of its logits, or with hard "
     "takes the first greatest. The logits are [..., gates, 16], and broadcast with x.",
     ShapeRule::kAsk, GateLayer},
    {"pack_gates(logits: floating, wires: index, *further: own = none, perception: int = 0, "
     "hard: bool = false)",
     "The coefficients, [gates, 4], and the int32 wires of a network, given each layer's logits "
     "and wires in turn. The first so many layers are the perception's, with logits [kernels, "
     "gates, 16]. A gate gives c0 + c1 * a + c2 * b + c3 * a * b.",
     ShapeRule::kGateTables, PackGates, 2},
};

}  // namespace

std::span<const Op> GateOps() { return kOps; }

}  // namespace tensord::ops
