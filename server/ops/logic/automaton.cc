// Networks of gates on grids, each step in one kernel.
#include "server/graph/subgraph.h"
#include "server/ops/logic/family.h"
#include "server/ops/logic/fused.h"
#include "server/ops/logic/layered.h"
#include "server/ops/logic/network.h"

namespace tensord::ops {
namespace {

using ir::GateNetwork;
using ir::GatesOperand;

Value RunOnce(const GateNetwork& network, const Values& operands) {
  const Value state = operands[GatesOperand::kState];
  if (network.cells.count() == 0) {
    return Reshape(state, WithSide(state.shape(), 3, network.outputs()));
  }
  return IsFused(network, state) ? RunFused(network, operands) : RunLayered(network, operands);
}

// Those of a first step.
Values StepOperands(const Call& call, const ir::Cells& cells, Value x) {
  return {Reshape(Widen(x), {cells.batch, cells.height, cells.width, cells.channels}),
          Widen(call.Input("coefficients")), NarrowWires(call.Input("wires")),
          cells.chance == ir::kCertain ? NoKey(call.graph()) : call.Key(), NoStep(call.graph())};
}

Values RunGates(Call& call) {
  const Value x = call.Input("x");
  const bool perceives = call.Has("perception") && !call.List("perception").empty();
  const GateNetwork network = NetworkOf(call, perceives ? CellsOf(call, x) : LooseCells(x));
  const Value result = RunOnce(network, StepOperands(call, network.cells, x));
  return {
      Reshape(Cast(result, call.dtype()), WithSide(x.shape(), x.rank() - 1, network.outputs()))};
}

Value RunSteps(const GateNetwork& network, const Values& operands, int64_t steps) {
  if (steps == 0 || network.cells.count() == 0) return operands[GatesOperand::kState];
  if (steps == 1) return RunOnce(network, operands);
  graph::Body body(operands[0].graph());
  Values own = body.Import(std::span(operands).first(GatesOperand::kKey));
  // Steps that draw nothing are all alike, so a GPU replays them as they are.
  const bool draws = network.cells.chance != ir::kCertain;
  own.push_back(draws ? body.Import(operands[GatesOperand::kKey]) : NoKey(body.graph()));
  own.push_back(draws ? body.iteration() : NoStep(body.graph()));
  body.Feed(own[GatesOperand::kState], RunOnce(network, own));
  return body.Repeat({.count = steps})[0];
}

Values RunAutomaton(Call& call) {
  const Value state = call.Input("state");
  GateNetwork network = NetworkOf(call, CellsOf(call, state));
  network.cells.chance = ChanceOf(call);
  CheckOutputs(network);
  const Value last = RunSteps(network, StepOperands(call, network.cells, state), StepsOf(call));
  return {Reshape(Cast(last, call.dtype()), state.shape())};
}

constexpr Op kOps[] = {
    {"run_gates(x: floating, coefficients: floating, wires: index, update: ints, "
     "perception: ints = none, kernels: int = 1, periodic: bool = false)",
     "The outputs of a network from pack_gates, whose layers have these numbers of gates. With a "
     "perception, x is [..., height, width, channels]. Each kernel runs on each channel's 3x3 "
     "window, and the update gets the cell's channels and then their outputs, by channel, output "
     "and kernel. With none, it gets the last axis of x.",
     ShapeRule::kGateNetwork, RunGates},
    {"run_automaton(state: floating, coefficients: floating, wires: index, update: ints, "
     "perception: ints = none, kernels: int = 1, periodic: bool = false, steps: int = 1, "
     "rate: float = 1.0, seed: int = none)",
     "The state after so many steps of run_gates. In each, a cell takes its new state with the "
     "probability rate: where random_uniform of [steps, ..., height, width] is below that.",
     ShapeRule::kGateNetwork, RunAutomaton},
};

}  // namespace

std::span<const Op> AutomatonOps() { return kOps; }

}  // namespace tensord::ops
