#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/native/code.h"
#include "kernels/ir/kernel.h"

namespace tensord::kernels::cpu {

// A kernel's program with its loops looked up and its values given registers: tiles of scratch
// memory, reused as early as possible so that all stay in the first-level cache.
struct Bytecode {
  // Whether runs of float32 instructions become native loops, and for which tiles.
  enum class Native : uint8_t { kNo, kAnyTile, kOneRowTiles };

  struct Step {
    using Kind = ir::Instruction::Kind;

    Kind kind;
    bool per_row;
    uint8_t element_size;
    // Its loops take the whole table, and prefetch for themselves.
    bool is_native;
    // Who reads its value.
    bool feeds_native;
    bool feeds_interpreted;
    uint16_t operand;
    // Positions in the table of values, which has the instructions' and then the operands'.
    uint16_t result;
    std::array<uint16_t, 3> args;
    // The values that it needs.
    absl::InlinedVector<uint16_t, 8> reads;
    uint16_t reg;
    // The one that `kind` needs.
    Loop loop;
    Loop streaming_loop;  // Or null.
    CopyLoop copy;
    Reducer reducer;

    // It computes on each of a tile's elements.
    bool is_pass() const { return kind == Kind::kReduce || (kind != Kind::kLoad && !per_row); }
  };

  explicit Bytecode(const ir::Kernel& kernel, Native mode = Native::kNo);

  ir::Skeleton skeleton;
  std::vector<ir::Operand> operands;
  // Loads of scalars, which run once for many tiles.
  std::vector<Step> constants;
  // The rest. In a kReduce kernel, all that is per element comes first, then the reduction.
  std::vector<Step> steps;
  // The position of that reduction.
  size_t reduction = 0;
  Step output{};
  native::Code native;
  int instruction_count = 0;
  int passes = 0;
  int register_count = 0;
  int widest_element = 1;
};

}  // namespace tensord::kernels::cpu
