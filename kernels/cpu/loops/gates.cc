#include "kernels/cpu/loops/gates.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/gates.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;

// One of a gate's coefficients in every lane. Floats share a load, since shuffles are to spare.
template <int kTerm, typename T>
HWY_INLINE VectorOf<T> Spread(const T* coefficients) {
  const hn::ScalableTag<T> d;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) return hn::Broadcast<kTerm>(hn::LoadDup128(d, coefficients));
#endif
  return hn::Set(d, coefficients[kTerm]);
}

// One gate of a row, ready for any number of lines.
template <typename T>
struct Gate {
  HWY_INLINE Gate(const GateRow<T>& row, int64_t gate)
      : a(row.wires[2 * gate]),
        b(row.wires[2 * gate + 1]),
        c0(Spread<0>(row.coefficients + 4 * gate)),
        c1(Spread<1>(row.coefficients + 4 * gate)),
        c2(Spread<2>(row.coefficients + 4 * gate)),
        c3(Spread<3>(row.coefficients + 4 * gate)) {}

  HWY_INLINE VectorOf<T> Of(VectorOf<T> x, VectorOf<T> y) const {
    return hn::MulAdd(hn::MulAdd(c3, x, c2), y, hn::MulAdd(c1, x, c0));
  }
  // On signals that lie `pitch` apart.
  HWY_INLINE VectorOf<T> On(const T* signals, int64_t pitch) const {
    const hn::ScalableTag<T> d;
    return Of(hn::Load(d, signals + a * pitch), hn::Load(d, signals + b * pitch));
  }

  int64_t a, b;
  VectorOf<T> c0, c1, c2, c3;
};

// Without kThrough, `first` takes no part. The rows are copies, which no store can change.
template <typename T, bool kOneChannel, bool kThrough>
HWY_INLINE void ForwardGates(const GateRow<T> first, const GateRow<T> row,
                             const T* HWY_RESTRICT inputs, T* HWY_RESTRICT outputs) {
  constexpr int64_t kLine = kGateLanes<T>;
  const hn::ScalableTag<T> d;
  const int64_t channels = kOneChannel ? 1 : row.channels;
  const int64_t pitch = channels * kLine;
  for (int64_t position = 0; position < row.gates; ++position) {
    const Gate gate(row, position);
    const Gate left(first, kThrough ? gate.a : 0);
    const Gate right(first, kThrough ? gate.b : 0);
    T* lines = outputs + position * row.gate_pitch * kLine;
    for (int64_t channel = 0; channel < channels; ++channel) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kLine; i += hn::MaxLanes(d)) {
        const T* in = inputs + channel * kLine + i;
        hn::Store(kThrough ? gate.Of(left.On(in, pitch), right.On(in, pitch)) : gate.On(in, pitch),
                  d, lines + channel * row.channel_pitch * kLine + i);
      }
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
// Adds the blocks of four lanes to those totals.
template <typename Tag>
HWY_INLINE void AddBlocks(Tag d, hn::Vec<Tag> blocks, float* totals) {
  if constexpr (hn::MaxLanes(d) == 4) {
    hn::StoreU(hn::LoadU(d, totals) + blocks, d, totals);
  } else {
    const hn::Half<Tag> half;
    AddBlocks(half, hn::LowerHalf(half, blocks) + hn::UpperHalf(half, blocks), totals);
  }
}
#endif

// Adds the lanes of each vector to its total. Floats share the shuffles, as in a transposition.
template <typename T>
HWY_INLINE void AddLanes(const VectorOf<T> (&sums)[4], T* totals) {
  const hn::ScalableTag<T> d;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) {
    const auto mix = [d](VectorOf<T> x, VectorOf<T> y) HWY_ATTR {
      return hn::InterleaveLower(d, x, y) + hn::InterleaveUpper(d, x, y);
    };
    return AddBlocks(d, mix(mix(sums[0], sums[2]), mix(sums[1], sums[3])), totals);
  }
#endif
  for (int i = 0; i < 4; ++i) totals[i] += hn::GetLane(hn::SumOfLanes(d, sums[i]));
}

template <typename T, bool kOneChannel>
HWY_INLINE void BackwardGates(const GateRow<T> row, const T* HWY_RESTRICT inputs,
                              T* HWY_RESTRICT output_gradients, T* HWY_RESTRICT input_gradients,
                              T* HWY_RESTRICT coefficient_gradients) {
  constexpr int64_t kLine = kGateLanes<T>;
  const hn::ScalableTag<T> d;
  const int64_t channels = kOneChannel ? 1 : row.channels;
  for (int64_t position = 0; position < row.gates; ++position) {
    const Gate gate(row, position);
    const int64_t a_line = gate.a * channels * kLine;
    const int64_t b_line = gate.b * channels * kLine;
    T* line = output_gradients + position * row.gate_pitch * kLine;
    VectorOf<T> sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (int64_t channel = 0; channel < channels; ++channel) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kLine; i += hn::MaxLanes(d)) {
        const int64_t at = channel * kLine + i;
        T* own = line + channel * row.channel_pitch * kLine + i;
        const auto pull = hn::Load(d, own);
        hn::Store(hn::Zero(d), d, own);
        const auto a = hn::Load(d, inputs + a_line + at);
        const auto b = hn::Load(d, inputs + b_line + at);
        const auto pull_a = pull * a, pull_b = pull * b;
        sums[0] += pull;
        sums[1] += pull_a;
        sums[2] += pull_b;
        sums[3] = hn::MulAdd(pull_a, b, sums[3]);
        // One after the other, since both wires may name one input.
        T* for_a = input_gradients + a_line + at;
        hn::Store(hn::MulAdd(hn::MulAdd(gate.c3, b, gate.c1), pull, hn::Load(d, for_a)), d, for_a);
        T* for_b = input_gradients + b_line + at;
        hn::Store(hn::MulAdd(hn::MulAdd(gate.c3, a, gate.c2), pull, hn::Load(d, for_b)), d, for_b);
      }
    }
    AddLanes(sums, coefficient_gradients + 4 * position);
  }
}

template <typename T, bool kOneChannel>
HWY_INLINE void ForwardPass(const GatePass<T>& pass) {
  if (pass.through.gates == 0) {
    return ForwardGates<T, kOneChannel, false>(pass.row, pass.row, pass.inputs, pass.outputs);
  }
  ForwardGates<T, kOneChannel, true>(pass.through, pass.row, pass.inputs, pass.outputs);
}

template <typename T>
void Forward(std::span<const GatePass<T>> passes) {
  for (const GatePass<T>& pass : passes) {
    pass.row.channels == 1 ? ForwardPass<T, true>(pass) : ForwardPass<T, false>(pass);
  }
}

template <typename T>
void Backward(const GateRow<T>& row, const T* inputs, T* from, T* to, T* totals) {
  if (row.channels == 1) return BackwardGates<T, true>(row, inputs, from, to, totals);
  BackwardGates<T, false>(row, inputs, from, to, totals);
}

GateLoops<float> FloatGates() { return {Forward<float>, Backward<float>}; }
GateLoops<double> DoubleGates() { return {Forward<double>, Backward<double>}; }

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(FloatGates);
HWY_EXPORT(DoubleGates);

template <>
GateLoops<float> GateLoops<float>::Find() {
  return HWY_DYNAMIC_DISPATCH(FloatGates)();
}

template <>
GateLoops<double> GateLoops<double>::Find() {
  return HWY_DYNAMIC_DISPATCH(DoubleGates)();
}

}  // namespace tensord::kernels::cpu
#endif
