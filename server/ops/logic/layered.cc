// Activations lie as [signal, ..., cell], so that a wire gathers a whole row.
#include "server/ops/logic/layered.h"

#include <vector>

#include "server/ops/logic/network.h"

namespace tensord::ops {
namespace {

using ir::GatesOperand;

Value LastAxisAt(Value x, int64_t position) {
  const int last = x.rank() - 1;
  return Reshape(SliceAxis(x, last, position, 1), Splice(x.shape(), last, 1, {}));
}

Value WithMargins(Value x, int axis, bool periodic) {
  const auto margin = [&](int64_t position) {
    const Value edge = SliceAxis(x, axis, position, 1);
    return periodic ? edge : ZerosLike(edge);
  };
  return Concat(Values{margin(x.shape()[axis] - 1), x, margin(0)}, axis);
}

// From [channel, batch, y, x] to [position, 1, channel and cell].
Value WindowsOf(Value planes, const ir::Cells& cells) {
  const bool periodic = cells.periodic != 0;
  const Value padded = WithMargins(WithMargins(planes, 2, periodic), 3, periodic);
  Values shifted;
  for (int64_t position = 0; position < ir::kWindowCells; ++position) {
    const Value rows = SliceAxis(padded, 2, position / 3, cells.height);
    shifted.push_back(SliceAxis(rows, 3, position % 3, cells.width));
  }
  return Reshape(Concat(shifted, 0), {ir::kWindowCells, 1, planes.type().size()});
}

// [batch, y, x, 1]: whether each cell takes its new state.
Value ChangingCells(const ir::Cells& cells, Value key, Value step) {
  const Value numbers = Iota(key.graph(), {cells.batch, cells.height, cells.width, 1});
  const Value counters = Cast(step * Like(step, cells.count()) + numbers, DType::kUInt64);
  const Value bits = Map(ScalarOp::kPhilox, {key, counters});
  return Less(Map(ScalarOp::kShiftRight, {bits, Like(bits, int64_t{64 - ir::kChanceBits})}),
              Like(bits, cells.chance));
}

}  // namespace

Value CheckWires(Value wires, int64_t position, int64_t inputs, graph::Complaint complaint,
                 const ir::Dims& parameters) {
  const Value wire = Cast(Bitcast(wires, DType::kUInt32), DType::kInt64);
  const Value stray = wire | Like(wire, ir::StrayWire(position, 0));
  return CheckBelow(Select(Less(wire, Like(wire, inputs)), wire, stray), inputs, complaint,
                    parameters);
}

Value ApplyGates(Value x, Value coefficients, Value wires, int axis) {
  const Value a = Gather(x, LastAxisAt(wires, 0), axis);
  const Value b = Gather(x, LastAxisAt(wires, 1), axis);
  const auto c = [&](int64_t i) { return LastAxisAt(coefficients, i); };
  return (c(0) + c(1) * a) + (c(2) + c(3) * a) * b;
}

Value RunLayered(const ir::GateNetwork& network, const Values& operands) {
  const ir::Cells& cells = network.cells;
  const std::vector<ir::GateLayer> layers = network.Layers();
  const ir::Dims parameters = network.ToParameters();
  // Gives [gate, kernel, lane].
  const auto apply = [&](Value x, int64_t position, int64_t kernels) {
    const auto [inputs, gates, first_wire, first_gate] = layers[position];
    const Value wires = CheckWires(SliceAxis(operands[GatesOperand::kWires], 0, first_wire, gates),
                                   position, inputs, ComplainOfWire, parameters);
    const Value coefficients =
        Reshape(SliceAxis(operands[GatesOperand::kCoefficients], 0, first_gate, kernels * gates),
                {kernels, gates, 1, ir::kGateCoefficients});
    return ApplyGates(x, SwapAxes(coefficients, 0, 1), Reshape(wires, {gates, 1, 1, 2}), 0);
  };

  const Value state = operands[GatesOperand::kState];
  const Value planes = MoveAxis(state, 3, 0);
  Value x = Reshape(planes, {cells.channels, 1, cells.count()});
  int64_t position = 0;
  if (!network.perception.empty()) {
    Value seen = WindowsOf(planes, cells);
    while (position < std::ssize(network.perception)) {
      seen = apply(seen, position++, network.kernels);
    }
    const int64_t each = network.perception.back() * network.kernels;
    seen = SwapAxes(Reshape(seen, {each, cells.channels, cells.count()}), 0, 1);
    x = Concat(Values{x, Reshape(seen, {cells.channels * each, 1, cells.count()})}, 0);
  }
  while (position < std::ssize(layers)) x = apply(x, position++, 1);

  const Value next =
      MoveAxis(Reshape(x, {network.outputs(), cells.batch, cells.height, cells.width}), 0, 3);
  if (cells.chance == ir::kCertain) return next;
  return Select(ChangingCells(cells, operands[GatesOperand::kKey], operands[GatesOperand::kStep]),
                next, state);
}

}  // namespace tensord::ops
