// The inner loops of a network of gates. A line holds one signal of a tile of cells, so vectors lie
// across cells and a wire is one address.
#pragma once

#include <cstdint>

namespace tensord::kernels::cpu {

// The gates of one layer, or of one kernel's layer. Each signal has a line for each of `channels`.
// An input's lines follow one another; an output's lie as the pitches say, which count lines.
template <typename T>
struct GateRow {
  int64_t gates;
  // In range.
  const int32_t* wires;
  const T* coefficients;
  int64_t channels = 1;
  int64_t gate_pitch = 1;
  int64_t channel_pitch = 1;
};

template <typename T>
struct GateLoops {
  // For lines of 64, 128 or 256 bytes, which must be aligned to 64.
  static GateLoops Find(int64_t line_bytes);

  void (*forward)(const GateRow<T>& row, const T* inputs, T* outputs);
  // Adds to the gradients for the inputs and the coefficients. Clears that for the outputs, whose
  // memory can then take the next layer's sums.
  void (*backward)(const GateRow<T>& row, const T* inputs, T* output_gradients, T* input_gradients,
                   T* coefficient_gradients);
};

template <>
GateLoops<float> GateLoops<float>::Find(int64_t line_bytes);
template <>
GateLoops<double> GateLoops<double>::Find(int64_t line_bytes);

}  // namespace tensord::kernels::cpu
