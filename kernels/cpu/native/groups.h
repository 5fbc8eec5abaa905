// Finds the runs of float32 instructions that one native loop can compute in registers.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/native/term.h"
#include "kernels/ir/kernel.h"

namespace tensord::kernels::cpu::native {

struct Group {
  // The instruction whose value it gives.
  uint16_t root;
  Term term;
  // The instructions whose values it reads.
  std::vector<uint16_t> reads;
  // The entries of the interpreter's table that say what to prefetch for those.
  std::vector<uint16_t> ahead;
};

struct Grouping {
  std::vector<Group> groups;
  // By instruction: nothing needs its value outside a group.
  std::vector<bool> absorbed;
};

bool HasGroups(const ir::Kernel& kernel);
// With `one_row`, a tile is never more than one row, and so a row's value is the same throughout.
Grouping FindGroups(const ir::Kernel& kernel, bool one_row);

}  // namespace tensord::kernels::cpu::native
