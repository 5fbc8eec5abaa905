// From a kernel and a geometry to GPU source text and the launches that run it. Pure functions.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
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

  // Warps of kWarp threads can shuffle and vote, and a block has any shape. Otherwise every block
  // has kThreads, in teams whose width is a power of two, and they meet only at barriers.
  bool has_warps = true;
  // If not 0, elements are loaded singly and not in packets, up to so many by a thread at a time.
  int single_lanes = 0;
  // About the most turns that a thread's loop may take. Longer work is cut into pieces.
  int64_t most_turns = std::numeric_limits<int32_t>::max();
  bool has_float64 = true;
  // The dtypes whose subnormal numbers its instructions take for zeros.
  std::vector<ir::DType> flushed;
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

// What there is no method for on a target with no warps.
ir::Gaps GapsWithoutWarps(const Target& target);

// Of any skeleton but kRoutine and kCustom.
Recipe MakeRecipe(const ir::Kernel& kernel, const Geometry& geometry, const Target& target);

// These include nothing, and depend on no more of a recipe than its variant. CUDA C++ is for a
// target with warps and packets.
Source PrintCuda(const ir::Kernel& kernel, const Recipe& recipe);
// A compute shader, for a target with neither. Specialization constant 0 picks the entry. The words
// are a uniform buffer, and the push constants are a Dispatch. It counts on its float operations
// not being contracted.
Source PrintGlsl(const ir::Kernel& kernel, const Recipe& recipe, const Target& target);

// A run of a pass's blocks, which are numbered through.
struct Dispatch {
  uint64_t first_block;
  // Of a team, which is the pass's block[0].
  uint32_t width;
};

}  // namespace tensord::kernels::emit
