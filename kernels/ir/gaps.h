// What a device cannot do, or not to our accuracy. The host runs such a kernel in its place.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/ir/kernel.h"

namespace tensord::ir {

// With the defaults there are none.
struct Gaps {
  bool Lacks(Skeleton skeleton) const;
  // What the device would need for this kernel, in a few words; empty if it has all that.
  std::string_view Find(const Kernel& kernel, std::span<const int64_t> parameters) const;

  std::vector<Skeleton> skeletons;
  bool gate_gradients = false;
  // Two layers of a cell's signals must fit in this.
  int64_t gate_bytes = std::numeric_limits<int64_t>::max();

  // IEEE rounding, infinities, NaN and signed zeros. Without float32 there are no 16-bit floats
  // either.
  bool float32 = false;
  bool float64 = false;
  bool float64_transcendentals = false;
  // Loads and stores of elements of one byte, and of two.
  bool bytes = false;
  bool shorts = false;
  // The 64-bit atomics that an error slot takes.
  bool checks = false;
  // Of all the loops that a thread runs for its scalar ops.
  int64_t most_turns = std::numeric_limits<int64_t>::max();
  // Of reductions and lengthy ops in one kernel. A compiler that inlines every function takes time
  // by their square.
  int most_lengthy = kMaxInstructions;
};

// Whether it comes to a routine, and not to a few instructions.
bool IsLengthy(ScalarOp op);

// The most turns of a loop that a program's ops take, for one element.
int64_t LoopTurns(const Kernel& kernel);

}  // namespace tensord::ir
