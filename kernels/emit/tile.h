// How much a thread takes at once: enough to keep memory busy, and no more than fits in registers
// or compiles quickly.
#pragma once

#include <vector>

#include "kernels/emit/program.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {

// What the part of a program that runs on tiles asks of a thread, for one element.
struct Demand {
  Demand(const ir::Kernel& kernel, const Values& values);

  void AddOutput(const ir::Kernel& kernel) { sizes[kOutputSlot] = SizeOf(OutputOf(kernel)); }

  // The size of an element in each slot; 0 if tiles do not touch its memory.
  std::vector<int> sizes;
  int weight;
};

struct TileLimits {
  int packets;
  // For the inputs of more than one packet.
  int register_bytes;
  int packet_length = 16;
};

// Sets the form's tile and accesses.
void ChooseTile(const Space& space, const Demand& demand, TileLimits limits, const Target& target,
                Form& form);

}  // namespace tensord::kernels::emit
