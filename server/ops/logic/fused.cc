#include "server/ops/logic/fused.h"

#include "server/graph/gradient.h"
#include "server/graph/special.h"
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

// What GatesForm::kGradients holds, by its definition.
Values LayeredGradients(const GateNetwork& network, const Values& operands, Value seed) {
  return PullThrough(operands, {GatesOperand::kState, GatesOperand::kCoefficients}, seed,
                     [&](const Values& own) { return RunLayered(network, own); });
}

Values SecondGradients(const Pullback& pullback) {
  const auto first = [&](const Values& operands) {
    const Values gradients = LayeredGradients(GateNetwork::From(pullback.parameters), operands,
                                              operands[GatesOperand::kGradient]);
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
  const GateNetwork network = GateNetwork::From(pullback.parameters);
  if (pullback.gradient.graph().traits().gaps.gate_gradients) {
    return LayeredGradients(network, pullback.operands, pullback.gradient);
  }
  Values operands = pullback.operands;
  operands.push_back(pullback.gradient);
  const ir::TensorType& state = operands[GatesOperand::kState].type();
  const ir::TensorType& coefficients = operands[GatesOperand::kCoefficients].type();
  const Value both = WithGradient(
      LaunchGates(network, GatesForm::kGradients, {state.size() + coefficients.size()}, operands),
      operands, SecondGradients, pullback.parameters);
  return {Reshape(SliceAxis(both, 0, 0, state.size()), state.shape),
          Reshape(SliceAxis(both, 0, state.size(), coefficients.size()), coefficients.shape)};
}

}  // namespace

bool IsFused(const GateNetwork& network, Value state) {
  const graph::DeviceTraits& device = state.graph().traits();
  return network.cells.count() > 0 && network.IsFusible(device.is_accelerator) &&
         network.signals() <= device.gaps.gate_bytes / 2 / SizeOf(state.dtype());
}

Value RunFused(const GateNetwork& network, const Values& operands) {
  const Shape shape = WithSide(operands[GatesOperand::kState].shape(), 3, network.outputs());
  return WithGradient(LaunchGates(network, GatesForm::kResult, shape, operands), operands,
                      FirstGradients, network.ToParameters());
}

Value NoKey(graph::Graph& graph) { return Constant(graph, uint64_t{0}, DType::kUInt64); }

Value NoStep(graph::Graph& graph) { return Constant(graph, int64_t{0}, DType::kInt64); }

}  // namespace tensord::ops
