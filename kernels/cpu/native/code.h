// AVX-512 machine code for a kernel's groups.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/native/groups.h"

namespace tensord::kernels::cpu::native {

struct Code {
  // One for each group. Each takes the interpreter's whole table as its inputs. Only the first has
  // a streaming form, whose output must start a cache line.
  std::vector<PairLoops> loops;
  // They last as long as this.
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};

bool IsAvailable();
// It has no loops if they need too many registers or instructions, or the system refuses executable
// memory.
Code Assemble(std::span<const Group> groups);

}  // namespace tensord::kernels::cpu::native
