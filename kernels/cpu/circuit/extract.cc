#include "kernels/cpu/circuit/extract.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "kernels/cpu/memory.h"
#include "kernels/ir/circuit_builder.h"

namespace tensord::kernels::cpu {
namespace {

using Bits = std::vector<ir::CircuitBuilder::Bit>;

std::optional<int> FunctionWith(const double* c) {
  int function = 0;
  for (const double answer : {c[0], c[0] + c[2], c[0] + c[1], c[0] + c[1] + c[2] + c[3]}) {
    if (answer != 0 && answer != 1) return std::nullopt;
    function = 2 * function + static_cast<int>(answer);
  }
  return function;
}

class Flattener {
 public:
  explicit Flattener(const LaunchArgs& args)
      : network_(ir::GateNetwork::From(args.parameters)),
        layers_(network_.Layers()),
        coefficients_(Elements<const double>(args.operands[0])),
        wires_(Elements<const int32_t>(args.operands[1])),
        builder_(network_.cells.channels) {}

  ir::Circuit Flatten() {
    Bits bits = Features();
    for (int64_t layer = std::ssize(network_.perception); layer < std::ssize(layers_); ++layer) {
      bits = Apply(layer, 0, bits);
    }
    return builder_.Finish(bits);
  }

  // The first, or 0.
  int64_t offender() const { return offender_; }

 private:
  Bits Features() {
    const int64_t channels = network_.cells.channels;
    Bits features(network_.features());
    for (int64_t channel = 0; channel < channels; ++channel) {
      Bits window;
      for (int64_t position = 0; position < ir::kWindowCells; ++position) {
        window.push_back(ir::CircuitBuilder::Input(channel * ir::kWindowCells + position));
      }
      features[channel] = window[ir::kWindowCentre];
      if (network_.perception.empty()) continue;
      for (int64_t kernel = 0; kernel < network_.kernels; ++kernel) {
        Bits seen = window;
        for (int64_t layer = 0; layer < std::ssize(network_.perception); ++layer) {
          seen = Apply(layer, kernel, seen);
        }
        for (size_t i = 0; i < seen.size(); ++i) {
          features[channels + (channel * seen.size() + i) * network_.kernels + kernel] = seen[i];
        }
      }
    }
    return features;
  }

  Bits Apply(int64_t position, int64_t kernel, const Bits& inputs) {
    const ir::GateLayer& layer = layers_[position];
    const auto read = [&](int32_t wire) {
      if (wire >= 0 && wire < layer.inputs) return inputs[wire];
      Report(ir::StrayWire(position, wire));
      return inputs[0];
    };
    Bits outputs(layer.gates);
    for (int32_t gate = 0; gate < layer.gates; ++gate) {
      const int64_t row = layer.first_gate + kernel * layer.gates + gate;
      const std::optional<int> function = FunctionWith(coefficients_ + row * ir::kGateCoefficients);
      if (!function) Report(ir::SoftGate(position, gate));
      const int32_t* wires = wires_ + 2 * (layer.first_wire + gate);
      const auto a = read(wires[0]);
      outputs[gate] = builder_.Add(function.value_or(0), a, read(wires[1]));
    }
    return outputs;
  }

  void Report(int64_t offender) {
    if (offender_ == 0) offender_ = offender;
  }

  const ir::GateNetwork network_;
  const std::vector<ir::GateLayer> layers_;
  const double* coefficients_;
  const int32_t* wires_;
  ir::CircuitBuilder builder_;
  int64_t offender_ = 0;
};

}  // namespace

void ExtractCircuit(const LaunchArgs& args) {
  Flattener flattener(args);
  const ir::Circuit circuit = flattener.Flatten();
  if (flattener.offender() != 0) *Elements<int64_t>(args.operands.back()) = flattener.offender();
  const std::span out(Elements<int32_t>(args.output), args.shape[0]);
  out[0] = static_cast<int32_t>(circuit.gates.size());
  std::fill(std::ranges::copy(circuit.Numbers(), out.begin() + 1).out, out.end(), 0);
}

}  // namespace tensord::kernels::cpu
