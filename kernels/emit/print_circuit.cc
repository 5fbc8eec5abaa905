#include "kernels/emit/print_circuit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

namespace tensord::kernels::emit {

std::string PrintCircuit(const TableCircuit& circuit) {
  std::string text =
      "DEVICE void Evaluate(const Planes& planes, const Window& window,"
      " u32 (&outputs)[kChannels]) {\n";
  // An input is read when it is first needed, so that it holds a register no longer than it must.
  std::vector<bool> is_read(circuit.inputs());
  const auto need = [&](int32_t signal) {
    if (signal >= circuit.inputs() || is_read[signal]) return;
    is_read[signal] = true;
    text += fmt::format("  const u32 s{0} = window.Read(planes, {0});\n", signal);
  };
  int32_t signal = circuit.inputs();
  for (const auto& [answers, inputs] : circuit.tables) {
    for (const int32_t input : inputs) need(input);
    text += fmt::format("  const u32 s{} = LookUp<{}>(s{});\n", signal++, answers,
                        fmt::join(inputs, ", s"));
  }
  for (size_t channel = 0; channel < circuit.outputs.size(); ++channel) {
    need(circuit.outputs[channel]);
    text += fmt::format("  outputs[{}] = s{};\n", channel, circuit.outputs[channel]);
  }
  return text + "}\n";
}

}  // namespace tensord::kernels::emit
