// Skeleton::kGates: a network of two-input gates, run on each cell of some grids. A gate with the
// coefficients c gives (c0 + c1 * a) + (c2 + c3 * a) * b.
//
// Each of the perception's kernels runs on each channel's 3x3 window, in row-major order. The
// features are the cell's own channels, and then output s of kernel k on channel c at
// channels + (c * outputs + s) * kernels + k. The update's layers run on those.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/ir/cells.h"
#include "kernels/ir/layout.h"

namespace tensord::ir {

inline constexpr int64_t kWindowCells = 9;
inline constexpr int64_t kWindowCentre = 4;
inline constexpr int64_t kGateCoefficients = 4;
inline constexpr int kMostAcceleratedLayers = 512;

enum class GatesForm : uint8_t {
  kResult,     // [batch, height, width, outputs]
  kGradients,  // One vector: the gradient for the state, and then that for the coefficients.
};

// No operand is empty. The error slot comes last.
struct GatesOperand {
  enum : uint8_t {
    kState,         // [batch, height, width, channels], of float32 or float64.
    kCoefficients,  // [gates, 4], of that dtype.
    kWires,         // int32 [wires, 2]. One that is out of range is reported as a StrayWire.
    kKey,           // uint64, a scalar or in a buffer.
    kStep,          // An int64 scalar.
    kGradient,      // For the result; in kGradients alone.
  };
};

struct GateLayer {
  int64_t inputs;
  // In each kernel. The kernels share the wires, and their coefficients follow one another.
  int64_t gates;
  // Rows of the two tables.
  int64_t first_wire;
  int64_t first_gate;
};

// The launch's parameters. There is at least one layer, and none is empty.
struct GateNetwork {
  // Where cells may keep their state, the outputs are as many as the channels.
  Cells cells;
  int64_t kernels = 1;
  // The gates of each layer.
  Dims perception;
  Dims update;

  static GateNetwork From(std::span<const int64_t> parameters);
  Dims ToParameters() const;

  int64_t features() const;
  int64_t outputs() const { return update.empty() ? features() : update.back(); }
  int64_t wires() const;
  int64_t gates() const;
  // Of gates, for one cell.
  int64_t evaluations() const;
  // The perception's, and then the update's.
  std::vector<GateLayer> Layers() const;
  // The most values that a cell has at any one layer, the windows and the features among them.
  int64_t signals() const;
  // Whether it is narrow enough for a device's kernel.
  bool IsFusible(bool is_accelerator) const;
};

// What an error slot holds for a wire of the layer at this position in Layers().
constexpr int64_t StrayWire(int64_t layer, int32_t wire) {
  return (layer + 1) << 32 | static_cast<uint32_t>(wire);
}

}  // namespace tensord::ir
