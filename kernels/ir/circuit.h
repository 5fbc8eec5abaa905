// Skeleton::kCircuit: a Boolean circuit, run on each cell of some grids with one cell to a bit.
//
// Signal 9 * c + p is channel c at position p of the cell's 3x3 window, in row-major order. Gate i
// defines signal 9 * channels + i from two earlier ones.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ir/cells.h"
#include "kernels/ir/gates.h"
#include "kernels/ir/layout.h"

namespace tensord::ir {

inline constexpr int64_t kMaxCircuitGates = 1 << 20;
inline constexpr int64_t kMaxCircuitChannels = 1 << 16;

// Packed grids are uint32 [channels, batch, height, words]. Cell x of a row is bit x % 32 of word
// x / 32, and the bits past the last cell are 0.
inline constexpr int kWordCells = 32;

constexpr int64_t RowWords(const Cells& cells) {
  return (cells.width + kWordCells - 1) / kWordCells;
}
// The bit of a row's last cell.
constexpr int LastBit(const Cells& cells) {
  return static_cast<int>((cells.width - 1) % kWordCells);
}

// No operand is empty.
enum class CircuitForm : uint8_t {
  // From booleans [channels, batch, height, width] to packed grids, and back. The parameters are
  // the Cells.
  kPack,
  kUnpack,
  // From packed grids to those of some steps later. The parameters are a CircuitRun.
  kSteps,
  // From the float64 coefficients and the wires of a GateNetwork, which is the parameters, to its
  // simplified circuit in an int32 vector: the number of gates, the outputs, the gates, and zeros.
  // The error slot may get a StrayWire or a SoftGate. Only the host has this form.
  kExtract,
};

// Of CircuitForm::kSteps.
struct CircuitOperand {
  enum : uint8_t {
    kState,
    kKey,    // uint64, a scalar or in a buffer.
    kRound,  // An int64 scalar: how many such launches went before.
  };
};

// The functions that pass on one input, and that do not depend on either.
inline constexpr int kFunctionA = 3;
inline constexpr int kFunctionB = 5;
inline constexpr int kFunctionTrue = 15;

// A function answers the bits a and b with its own bit 3 - (2a + b). This does so for each of the
// four low bits of `a` and `b`, so given two functions it composes them.
constexpr int Answer(int function, int a, int b) {
  const auto where = [&](int bit, int inputs) { return (function & bit) != 0 ? inputs : 0; };
  return (where(8, ~a & ~b) | where(4, ~a & b) | where(2, a & ~b) | where(1, a & b)) &
         kFunctionTrue;
}

struct Gate {
  int32_t function;
  int32_t a;
  int32_t b;
};

struct Circuit {
  // The signal that becomes each channel.
  std::vector<int32_t> outputs;
  std::vector<Gate> gates;

  int32_t inputs() const { return static_cast<int32_t>(kWindowCells * outputs.size()); }
  // The outputs, and then the three numbers of each gate.
  Dims Numbers() const;
};

struct CircuitRun {
  Cells cells;
  // Round r has the steps from first_step + r * steps on.
  int64_t first_step = 0;
  int64_t steps = 1;
  Circuit circuit;

  static CircuitRun From(std::span<const int64_t> parameters);
  Dims ToParameters() const;
};

// Roughly, the instructions of a step on one word of every channel, if the circuit takes so many.
constexpr int64_t WordWork(const Cells& cells, int64_t instructions) {
  constexpr int64_t kShiftAndStore = 6;
  constexpr int64_t kDraw = 1024;
  return instructions + kShiftAndStore * cells.channels + (cells.chance == kCertain ? 0 : kDraw);
}

// A GPU compiles the gates one by one, and keeps all channels of a tile in shared memory.
inline bool FitsAccelerator(const Circuit& circuit) {
  return circuit.gates.size() <= 8192 && circuit.outputs.size() <= 64;
}

// What an error slot holds for a row of coefficients, of the layer at this position, that is not
// one of the 16 functions. It is negative, unlike a StrayWire.
constexpr int64_t SoftGate(int64_t layer, int32_t row) { return -StrayWire(layer, row); }

}  // namespace tensord::ir
