#include "kernels/ir/kernel.h"

#include <array>

#include "kernels/ir/key.h"

namespace tensord::ir {

std::string_view Name(Skeleton skeleton) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"map",       "scatter", "reduce",  "row",         "matmul",  "top_k",       "scan",
       "sort",      "argsort", "nonzero", "scatter_add", "routine", "convolution", "pooling",
       "attention", "gates",   "circuit", "grid",        "bytes",   "custom"});
  return kNames[static_cast<size_t>(skeleton)];
}

std::string Kernel::Key() const {
  KeyWriter key;
  key.Add(skeleton, reduction, routine, form, tf32, operands.size());
  for (const Operand& operand : operands) key.Add(operand.source, operand.dtype);
  for (const Instruction& step : program) {
    key.Add(step.kind, step.dtype, step.per_row, step.op, step.reduction, step.operand);
    key.AddList(step.args);
  }
  return std::move(key).Finish();
}

}  // namespace tensord::ir
