// A circuit as functions of three inputs, each of which is one instruction for AVX-512 or a GPU.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/ir/circuit.h"

namespace tensord::kernels {

struct LookupTable {
  // Bit 4a + 2b + c answers the inputs a, b and c.
  uint8_t answers;
  std::array<int32_t, 3> inputs;
};

// The tables that pass on one input.
inline constexpr std::array<uint8_t, 3> kTableInputs = {0xf0, 0xcc, 0xaa};

// Signals are numbered as in an ir::Circuit. No table is dead.
struct TableCircuit {
  std::vector<int32_t> outputs;
  std::vector<LookupTable> tables;

  int32_t inputs() const { return static_cast<int32_t>(ir::kWindowCells * outputs.size()); }
};

// With as few tables as it finds in linear time.
TableCircuit MapToTables(const ir::Circuit& circuit);

}  // namespace tensord::kernels
