// The inner loops of a network of gates. A line holds one signal of a tile of cells, so vectors lie
// across cells and a wire is one address.
#pragma once

#include <cstdint>
#include <span>

namespace tensord::kernels::cpu {

// Lines are aligned to 64. In a shorter one, loading a gate would cost more than running it, and
// longer ones would push a layer further out of the first-level cache.
inline constexpr int64_t kGateLineBytes = 128;
template <typename T>
inline constexpr int64_t kGateLanes = kGateLineBytes / sizeof(T);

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
struct GatePass {
  GateRow<T> row;
  const T* inputs;
  T* outputs;
  // If it has gates, the layer before `row`, whose outputs stay in registers: each gate of `row`
  // evaluates the two that it reads. The bits are the same.
  GateRow<T> through = {};
};

template <typename T>
struct GateLoops {
  static GateLoops Find();

  void (*forward)(std::span<const GatePass<T>> passes);
  // Adds to the gradients for the inputs and the coefficients. Clears that for the outputs, whose
  // memory can then take the next layer's sums.
  void (*backward)(const GateRow<T>& row, const T* inputs, T* output_gradients, T* input_gradients,
                   T* coefficient_gradients);
};

template <>
GateLoops<float> GateLoops<float>::Find();
template <>
GateLoops<double> GateLoops<double>::Find();

}  // namespace tensord::kernels::cpu
