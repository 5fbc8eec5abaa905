// Networks of gates on grids, each step in one kernel.
#include "server/graph/gradient.h"
#include "server/graph/special.h"
#include "server/graph/subgraph.h"
#include "server/ops/logic/family.h"
#include "server/ops/logic/layered.h"
#include "server/ops/logic/network.h"

namespace tensord::ops {
namespace {

using graph::Pullback;
using ir::GateNetwork;
using ir::GatesForm;
using ir::GatesOperand;

Value LaunchGates(const GateNetwork& network, GatesForm form, const Shape& shape,
                  const Values& operands) {
  constexpr double kWorkPerGate = 4;
  const double work = kWorkPerGate * static_cast<double>(network.cells.count()) *
                      static_cast<double>(network.evaluations());
  return graph::Special(
      {.skeleton = ir::Skeleton::kGates,
       .form = static_cast<uint8_t>(form),
       .type = {operands[0].dtype(), shape},
       .work = 1 + static_cast<int64_t>(work / static_cast<double>(ir::ElementCount(shape))),
       .parameters = network.ToParameters(),
       .complaint = ComplainOfWire},
      operands);
}

// The gradients, for the `variables` among the operands, of what `build` gives, times `seed`.
Values PullThrough(Values operands, const ir::Dims& variables, Value seed,
                   absl::FunctionRef<Value(const Values&)> build) {
  Values arguments;
  for (const int64_t position : variables) arguments.push_back(operands[position]);
  Values results = ValueAndGradients(seed.graph(), arguments, [&](const Values& distinct) {
    for (size_t i = 0; i < distinct.size(); ++i) operands[variables[i]] = distinct[i];
    return Values{Reduce(ReduceOp::kSum, Flatten(build(operands) * seed), {0})};
  });
  results.erase(results.begin());
  return results;
}

// Of GatesForm::kGradients, by its definition.
Values SecondGradients(const Pullback& pullback) {
  const auto first = [&](const Values& operands) {
    const Values gradients = PullThrough(
        operands, {GatesOperand::kState, GatesOperand::kCoefficients},
        operands[GatesOperand::kGradient],
        [&](const Values& own) { return RunLayered(GateNetwork::From(pullback.parameters), own); });
    return Concat(Values{Flatten(gradients[0]), Flatten(gradients[1])}, 0);
  };
  const ir::Dims variables = {GatesOperand::kState, GatesOperand::kCoefficients,
                              GatesOperand::kGradient};
  const Values found = PullThrough(pullback.operands, variables, pullback.gradient, first);
  // The integers among them want no gradient, so anything may stand there.
  Values gradients = pullback.operands;
  for (size_t i = 0; i < found.size(); ++i) gradients[variables[i]] = found[i];
  return gradients;
}

Values FirstGradients(const Pullback& pullback) {
  Values operands = pullback.operands;
  operands.push_back(pullback.gradient);
  const ir::TensorType& state = operands[GatesOperand::kState].type();
  const ir::TensorType& coefficients = operands[GatesOperand::kCoefficients].type();
  const Value both =
      WithGradient(LaunchGates(GateNetwork::From(pullback.parameters), GatesForm::kGradients,
                               {state.size() + coefficients.size()}, operands),
                   operands, SecondGradients, pullback.parameters);
  return {Reshape(SliceAxis(both, 0, 0, state.size()), state.shape),
          Reshape(SliceAxis(both, 0, state.size(), coefficients.size()), coefficients.shape)};
}

Value RunOnce(const GateNetwork& network, const Values& operands) {
  const Value state = operands[GatesOperand::kState];
  const Shape shape = WithSide(state.shape(), 3, network.outputs());
  if (network.cells.count() == 0) return Reshape(state, shape);
  if (!network.IsFusible(state.dtype(), state.graph().traits().is_accelerator)) {
    return RunLayered(network, operands);
  }
  return WithGradient(LaunchGates(network, GatesForm::kResult, shape, operands), operands,
                      FirstGradients, network.ToParameters());
}

Value NoStep(graph::Graph& graph) { return Constant(graph, int64_t{0}, DType::kInt64); }

// Those of a first step.
Values StepOperands(const Call& call, const ir::Cells& cells, Value x) {
  return {Reshape(Widen(x), {cells.batch, cells.height, cells.width, cells.channels}),
          Widen(call.Input("coefficients")), NarrowWires(call.Input("wires")),
          cells.chance == ir::kCertain ? Constant(call.graph(), uint64_t{0}, DType::kUInt64)
                                       : call.Key(),
          NoStep(call.graph())};
}

// Without a perception, any axes but the last hold cells.
ir::Cells LooseCells(Value x) {
  if (x.rank() == 0) Reject(ErrorKind::kValue, "update layer 0 needs an axis of inputs");
  return {.width = ir::ElementCount(Splice(x.shape(), x.rank() - 1, 1, {})),
          .channels = x.shape().back()};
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
  own.push_back(draws ? body.Import(operands[GatesOperand::kKey])
                      : Constant(body.graph(), uint64_t{0}, DType::kUInt64));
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
