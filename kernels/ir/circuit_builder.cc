#include "kernels/ir/circuit_builder.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace tensord::ir {
namespace {

constexpr int InvertedIf(bool inverted, int function) {
  return inverted ? function ^ kFunctionTrue : function;
}

}  // namespace

CircuitBuilder::Bit CircuitBuilder::Add(int function, Bit a, Bit b) {
  const int32_t first = std::min(a.signal, b.signal);
  const int32_t second = std::max(a.signal, b.signal);
  const auto as_function = [&](Bit bit) {
    const int plain = bit.signal == first ? kFunctionA : kFunctionB;
    return InvertedIf(bit.inverted, bit.signal == kNoSignal ? 0 : plain);
  };
  function = Answer(function, as_function(a), as_function(b));
  const bool inverted = Answer(function, 0, 0) != 0;
  function = InvertedIf(inverted, function);
  if (function == 0) return Constant(inverted);
  if (function == kFunctionA) return {first, inverted};
  if (function == kFunctionB) return {second, inverted};
  const auto [known, added] =
      signals_.try_emplace({function, first, second}, inputs_ + gates_.size());
  if (added) gates_.push_back({function, first, second});
  return {known->second, inverted};
}

Circuit CircuitBuilder::Finish(std::span<const Bit> outputs) const {
  // By signal: whether it is made inverted, for an output that wants it so. Nothing if it is dead.
  std::vector<std::optional<bool>> inverted(inputs_, false);
  inverted.resize(inputs_ + gates_.size());
  const auto need = [&](Bit bit) {
    if (bit.signal != kNoSignal && !inverted[bit.signal]) inverted[bit.signal] = bit.inverted;
  };
  std::ranges::for_each(outputs, need);
  for (size_t i = gates_.size(); i-- > 0;) {
    if (!inverted[inputs_ + i]) continue;
    need({gates_[i].a});
    need({gates_[i].b});
  }

  Circuit circuit;
  const auto append = [&](Gate gate) {
    circuit.gates.push_back(gate);
    return static_cast<int32_t>(inputs_ + circuit.gates.size() - 1);
  };
  std::vector<Bit> made(inverted.size());
  for (int32_t signal = 0; signal < inputs_; ++signal) made[signal] = {signal};
  for (size_t i = 0; i < gates_.size(); ++i) {
    const std::optional<bool> inverts = inverted[inputs_ + i];
    if (!inverts) continue;
    const Bit a = made[gates_[i].a];
    const Bit b = made[gates_[i].b];
    const int function = Answer(gates_[i].function, InvertedIf(a.inverted, kFunctionA),
                                InvertedIf(b.inverted, kFunctionB));
    made[inputs_ + i] = {append({InvertedIf(*inverts, function), a.signal, b.signal}), *inverts};
  }

  // An output that is a constant, or the inverse of what was made, takes a gate of its own.
  absl::flat_hash_map<std::pair<int, int32_t>, int32_t> extras;
  const auto extra = [&](int function, int32_t signal) {
    const auto [known, added] = extras.try_emplace({function, signal});
    if (added) known->second = append({function, signal, signal});
    return known->second;
  };
  for (const auto [signal, inverts] : outputs) {
    if (signal == kNoSignal) {
      circuit.outputs.push_back(extra(InvertedIf(inverts, 0), kWindowCentre));
    } else if (made[signal].inverted != inverts) {
      circuit.outputs.push_back(extra(InvertedIf(true, kFunctionA), made[signal].signal));
    } else {
      circuit.outputs.push_back(made[signal].signal);
    }
  }
  return circuit;
}

Circuit Simplify(const Circuit& circuit) {
  CircuitBuilder builder(std::ssize(circuit.outputs));
  std::vector<CircuitBuilder::Bit> bits;
  bits.reserve(circuit.inputs() + circuit.gates.size());
  for (int32_t signal = 0; signal < circuit.inputs(); ++signal) {
    bits.push_back(CircuitBuilder::Input(signal));
  }
  for (const auto [function, a, b] : circuit.gates) {
    bits.push_back(builder.Add(function, bits[a], bits[b]));
  }
  std::vector<CircuitBuilder::Bit> outputs;
  outputs.reserve(circuit.outputs.size());
  for (const int32_t signal : circuit.outputs) outputs.push_back(bits[signal]);
  return builder.Finish(outputs);
}

}  // namespace tensord::ir
