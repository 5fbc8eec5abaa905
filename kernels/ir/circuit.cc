#include "kernels/ir/circuit.h"

#include "kernels/ir/windows.h"

namespace tensord::ir {

Dims Circuit::Numbers() const {
  Dims numbers(outputs.begin(), outputs.end());
  for (const auto [function, a, b] : gates) numbers.insert(numbers.end(), {function, a, b});
  return numbers;
}

CircuitRun CircuitRun::From(std::span<const int64_t> parameters) {
  const auto own = parameters.subspan(WordsOf<Cells>().size());
  CircuitRun run = {FromParameters<Cells>(parameters), own[0], own[1]};
  const std::vector<int32_t> numbers(own.begin() + 2, own.end());
  run.circuit.outputs.assign(numbers.begin(), numbers.begin() + run.cells.channels);
  for (size_t i = run.cells.channels; i < numbers.size(); i += 3) {
    run.circuit.gates.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
  }
  return run;
}

Dims CircuitRun::ToParameters() const {
  Dims parameters = ir::ToParameters(cells);
  for (const Dims& part : {Dims{first_step, steps}, circuit.Numbers()}) {
    parameters.insert(parameters.end(), part.begin(), part.end());
  }
  return parameters;
}

}  // namespace tensord::ir
