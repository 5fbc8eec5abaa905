// Hard circuits: from a network of gates, and run with one cell to a bit.
#include <algorithm>
#include <bit>

#include "kernels/ir/circuit_builder.h"
#include "kernels/ir/windows.h"
#include "server/graph/special.h"
#include "server/graph/subgraph.h"
#include "server/ops/logic/family.h"
#include "server/ops/logic/network.h"

namespace tensord::ops {
namespace {

using ir::CircuitForm;
using ir::CircuitRun;

constexpr int64_t kGateNumbers = 3;

void CheckSize(int64_t gates, int64_t channels) {
  if (gates > ir::kMaxCircuitGates) {
    Reject(ErrorKind::kValue, "the circuit has {} gates; the limit is {}", gates,
           ir::kMaxCircuitGates);
  }
  if (channels < 1 || channels > ir::kMaxCircuitChannels) {
    Reject(ErrorKind::kValue, "the circuit has {} outputs, but needs from 1 to {}", channels,
           ir::kMaxCircuitChannels);
  }
}

absl::Status ComplainOfNetwork(std::span<const int64_t> parameters, int64_t offender) {
  if (offender > 0) return ComplainOfWire(parameters, offender);
  const int64_t perception = std::ssize(ir::GateNetwork::From(parameters).perception);
  return graph::MakeError(
      ErrorKind::kValue,
      fmt::format("gate {} of {} is not a Boolean function; pack the gates with hard",
                  static_cast<int32_t>(-offender), LayerName((-offender >> 32) - 1, perception)));
}

Values ExtractCircuit(Call& call) {
  const ir::Dims update = call.List("update");
  if (update.empty()) Reject(ErrorKind::kValue, "update needs a layer, to give the channels");
  const int64_t channels = update.back();
  CheckSize(0, channels);
  const ir::GateNetwork network = NetworkOf(call, {.channels = channels});
  CheckSize(network.evaluations(), channels);

  const int64_t first_gate = 1 + channels;
  const Value wires = NarrowWires(call.Input("wires"));
  Value numbers = OnHost(call.Input("coefficients", DType::kFloat64), [&](Value coefficients) {
    return graph::Special(
        {.skeleton = ir::Skeleton::kCircuit,
         .form = static_cast<uint8_t>(CircuitForm::kExtract),
         .type = {DType::kInt32, {first_gate + kGateNumbers * network.evaluations()}},
         .work = 64,
         .parameters = network.ToParameters(),
         .complaint = ComplainOfNetwork},
        {coefficients, Transfer(wires)});
  });
  const int64_t gates = call.Measure(Cast(SliceAxis(numbers, 0, 0, 1), DType::kInt64), {&numbers});
  return {Reshape(SliceAxis(numbers, 0, first_gate, kGateNumbers * gates), {gates, kGateNumbers}),
          SliceAxis(numbers, 0, 1, channels)};
}

// From the attributes `outputs` and `gates`.
ir::Circuit CircuitOf(const Call& call) {
  const ir::Dims outputs = call.List("outputs");
  const ir::Dims numbers = call.Has("gates") ? call.List("gates") : ir::Dims();
  if (numbers.size() % kGateNumbers != 0) {
    Reject(ErrorKind::kValue, "gates needs a function and two signals for each, but has {} numbers",
           numbers.size());
  }
  const int64_t gates = std::ssize(numbers) / kGateNumbers;
  CheckSize(gates, std::ssize(outputs));
  const int64_t inputs = ir::kWindowCells * std::ssize(outputs);
  const auto signal = [](std::string_view reader, int64_t position, int64_t number, int64_t known) {
    if (number < 0 || number >= known) {
      Reject(ErrorKind::kIndex, "{} {} reads signal {}, but the signals before it are 0 to {}",
             reader, position, number, known - 1);
    }
    return static_cast<int32_t>(number);
  };
  ir::Circuit circuit;
  for (int64_t i = 0; i < gates; ++i) {
    const int64_t* gate = &numbers[kGateNumbers * i];
    if (gate[0] < 0 || gate[0] > ir::kFunctionTrue) {
      Reject(ErrorKind::kValue, "gate {} has the function {}, but those are 0 to {}", i, gate[0],
             ir::kFunctionTrue);
    }
    circuit.gates.push_back({static_cast<int32_t>(gate[0]), signal("gate", i, gate[1], inputs + i),
                             signal("gate", i, gate[2], inputs + i)});
  }
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    circuit.outputs.push_back(signal("output", i, outputs[i], inputs + gates));
  }
  return circuit;
}

// An offender is an element's row-major position, counted on from the two good values.
constexpr int64_t kBitValues = 2;

absl::Status ComplainOfState(std::span<const int64_t> shape, int64_t offender) {
  ir::Dims place(shape.size());
  int64_t rest = offender - kBitValues;
  for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
    place[axis] = rest % shape[axis];
  return graph::MakeError(
      ErrorKind::kValue,
      fmt::format("the state must hold only 0 and 1, but has another value at {}",
                  ToString(place)));
}

Value BooleansOf(Value state) {
  if (state.dtype() == DType::kBool) return state;
  const Value is_set = Equal(state, Like(state, true));
  const Value position = Iota(state.graph(), state.shape());
  const Value number = Select(is_set | Equal(state, Like(state, false)),
                              Cast(is_set, DType::kInt64), position + Like(position, kBitValues));
  return Cast(CheckBelow(number, kBitValues, ComplainOfState, state.shape()), DType::kBool);
}

Value LaunchCircuit(CircuitForm form, const ir::TensorType& type, int64_t work,
                    const ir::Dims& parameters, const Values& operands) {
  return graph::Special(
      {ir::Skeleton::kCircuit, static_cast<uint8_t>(form), type, work, parameters}, operands);
}

int64_t StepWork(const CircuitRun& run) {
  return WordWork(run.cells, std::ssize(run.circuit.gates));
}

Value LaunchSteps(const CircuitRun& run, Value packed, Value key, Value round) {
  return LaunchCircuit(CircuitForm::kSteps, packed.type(),
                       run.steps * StepWork(run) / run.cells.channels, run.ToParameters(),
                       {packed, key, round});
}

// Enough to pay for a launch and for moving the grids through the caches, and where the grids
// allow it, few enough to end within milliseconds.
int64_t StepsPerLaunch(const CircuitRun& run) {
  constexpr int64_t kLaunchWork = int64_t{1} << 29;
  const int64_t words = run.cells.batch * run.cells.height * RowWords(run.cells);
  return static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(kLaunchWork / words / StepWork(run), 16, 256)));
}

Value RunPacked(const Call& call, CircuitRun run, Value packed) {
  const auto no_key = [](graph::Graph& graph) { return Constant(graph, false, DType::kUInt64); };
  const auto no_round = [](graph::Graph& graph) { return Constant(graph, false, DType::kInt64); };
  // Steps that draw nothing are all alike, so a GPU replays them as they are.
  const bool draws = run.cells.chance != ir::kCertain;
  const Value key = draws ? call.Key() : no_key(call.graph());
  const int64_t each = StepsPerLaunch(run);
  const int64_t rounds = run.steps / each;
  run.steps %= each;
  if (run.steps > 0) packed = LaunchSteps(run, packed, key, no_round(call.graph()));
  run.first_step = draws ? run.steps : 0;
  run.steps = each;
  if (rounds == 0) return packed;
  if (rounds == 1) return LaunchSteps(run, packed, key, no_round(call.graph()));

  graph::Body body(call.graph());
  const Value own = body.Import(packed);
  body.Feed(own, draws ? LaunchSteps(run, own, body.Import(key), body.iteration())
                       : LaunchSteps(run, own, no_key(body.graph()), no_round(body.graph())));
  return body.Repeat({.count = rounds})[0];
}

Values RunCircuit(Call& call) {
  const Value state = call.Input("state");
  CircuitRun run = {.cells = CellsOf(call, state), .circuit = Simplify(CircuitOf(call))};
  run.cells.chance = ChanceOf(call);
  run.steps = StepsOf(call);
  const ir::Cells& cells = run.cells;
  if (cells.channels != std::ssize(run.circuit.outputs)) {
    Reject(ErrorKind::kValue, "the circuit has outputs for {} channels, but the state has {}",
           run.circuit.outputs.size(), cells.channels);
  }
  if (cells.count() == 0) return {state};

  const auto advance = [&](Value planes) {
    const ir::Dims sizes = ir::ToParameters(cells);
    const Value packed = LaunchCircuit(
        CircuitForm::kPack, {DType::kUInt32, WithSide(planes.shape(), 3, RowWords(cells))},
        ir::kWordCells, sizes, {planes});
    return LaunchCircuit(CircuitForm::kUnpack, planes.type(), 1, sizes,
                         {RunPacked(call, run, packed)});
  };
  const Shape grids = {cells.batch, cells.height, cells.width, cells.channels};
  Value planes = MoveAxis(Reshape(BooleansOf(state), grids), 3, 0);
  planes = FitsAccelerator(run.circuit) ? advance(planes) : OnHost(planes, advance);
  return {Reshape(Cast(MoveAxis(planes, 0, 3), state.dtype()), state.shape())};
}

constexpr Op kOps[] = {
    {"extract_circuit(coefficients: floating, wires: index, update: ints, "
     "perception: ints = none, kernels: int = 1)",
     "The int32 gates, [gates, 3], and outputs, [channels], of a network that pack_gates made "
     "hard, as run_circuit takes them. No gate is left that is dead, repeats another or passes a "
     "signal on. The last layer gives the number of channels.",
     ShapeRule::kAsk, ExtractCircuit, 2},
    {"run_circuit(state: ordered, outputs: ints, gates: ints = none, periodic: bool = false, "
     "steps: int = 1, rate: float = 1.0, seed: int = none)",
     "As run_automaton, for a Boolean circuit on a state of zeros and ones. Signal 9c + p is "
     "channel c at position p of the 3x3 window. Each three numbers g, a, b of gates define the "
     "next signal, as bit 3 - (2a + b) of g for the earlier signals a and b. The outputs are the "
     "signals that become the channels. There may be 1,048,576 gates.",
     ShapeRule::kCircuit, RunCircuit},
};

}  // namespace

std::span<const Op> CircuitOps() { return kOps; }

}  // namespace tensord::ops
