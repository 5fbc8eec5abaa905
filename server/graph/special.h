// Kernels that exist because composition would lose.
#pragma once

#include <cstdint>

#include "kernels/ir/kernel.h"
#include "server/graph/graph.h"

namespace tensord::graph {

struct SpecialKernel {
  ir::Skeleton skeleton;
  uint8_t form = 0;
  // Of the result.
  ir::TensorType type;
  // Roughly, the instructions for each of its elements.
  int64_t work = 1;
  ir::Dims parameters;
  // With one, the kernel gets an error slot as a last operand.
  Complaint complaint = nullptr;
};

// The operands reach the kernel as its skeleton says. It has no gradient of its own.
Value Special(const SpecialKernel& kernel, const Values& operands);
// The same as an update of the first operand, which is row-major. The kernel's output is that
// operand's memory, or else is new and must be filled. If its check fails, it gives the operand.
Value Overwrite(const SpecialKernel& kernel, const Values& operands);

}  // namespace tensord::graph
