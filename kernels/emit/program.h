// What both the division of work and the printer need to know about a kernel's program.
#pragma once

#include <bitset>
#include <vector>

#include "kernels/ir/kernel.h"

namespace tensord::kernels::emit {

using Kind = ir::Instruction::Kind;
// Instructions, by position.
using Values = std::bitset<ir::kMaxInstructions>;

ir::DType OutputOf(const ir::Kernel& kernel);

// `roots` and all that they are computed from, looking no further than `leaves`.
Values Slice(const ir::Kernel& kernel, Values roots, const Values& leaves = {});
Values Only(int value);
Values OfKind(const ir::Kernel& kernel, Kind kind);
// The first such instruction.
int Find(const ir::Kernel& kernel, Kind kind);
inline int Last(const ir::Kernel& kernel) { return static_cast<int>(kernel.program.size()) - 1; }

// Whether the instruction is a load or a gather of anything but a scalar.
bool Reads(const ir::Kernel& kernel, int value);
// About how many machine instructions these come to, for one element.
int Weight(const ir::Kernel& kernel, const Values& values);

// A row kernel sweeps its row once for each reduction, and once more for an output of elements.
struct Sweeps {
  explicit Sweeps(const ir::Kernel& kernel);

  struct Sweep {
    // The kReduce that it feeds, or -1 for the output.
    int reduction;
    int result;
    // What no earlier sweep needed.
    Values computes;
  };

  std::vector<Sweep> sweeps;
  // What has a value of its own for each element.
  Values varying;
  // A value that a later sweep needs has a store, which it takes over from one that none does.
  std::vector<ir::DType> stores;
  // By value; -1 for none.
  std::vector<int> store_of;
};

}  // namespace tensord::kernels::emit
