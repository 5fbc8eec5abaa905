// From a kernel and a geometry to GPU source text and the launches that run it. Pure functions.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/device.h"
#include "kernels/emit/form.h"
#include "kernels/ir/kernel.h"

namespace tensord::kernels::emit {

// On one multiprocessor.
inline constexpr int64_t kResidentWarps = 64;

// What a recipe may assume of the GPU.
struct Target {
  int multiprocessors = 0;
  // The most that a block may have.
  int64_t shared_bytes = 48 << 10;
};

// One launch of an entry point. Its only parameter is a struct of 64-bit words: the address of the
// scratch memory, one word for the output, one for each operand, and then `constants`. The word of
// a buffer or an error slot is the address of its first element, that of a scalar is its bytes, and
// that of a position is its offset.
struct Pass {
  // A position in Source::entries.
  int entry = 0;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  std::vector<uint64_t> constants;
  // For each block. See Source::sizes_shared_memory.
  uint32_t shared_bytes = 0;
};

// Its passes run in order. They count on nothing in the scratch memory but its alignment, which is
// 256 bytes, and on no alignment of an operand beyond its element's.
struct Recipe : Schedule {
  std::vector<Pass> passes;
  // What the variant stands for.
  Form form;
};

struct Source {
  std::string text;
  std::vector<std::string> entries;
  // The entries have no shared memory but what a pass gives them, which may be all of the target's.
  bool sizes_shared_memory = false;
};

// Of any skeleton but kRoutine.
Recipe MakeRecipe(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);

// CUDA C++ that includes nothing. It depends on the kernel and the recipe's variant alone.
Source Print(const ir::Kernel& kernel, const Recipe& recipe);

}  // namespace tensord::kernels::emit
