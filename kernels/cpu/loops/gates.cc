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

template <typename T, int64_t kLine, bool kOneChannel>
HWY_INLINE void ForwardGates(const GateRow<T> row, const T* HWY_RESTRICT inputs,
                             T* HWY_RESTRICT outputs) {
  const hn::ScalableTag<T> d;
  const int64_t channels = kOneChannel ? 1 : row.channels;
#pragma GCC unroll 2
  for (int64_t gate = 0; gate < row.gates; ++gate) {
    const T* a_line = inputs + row.wires[2 * gate] * channels * kLine;
    const T* b_line = inputs + row.wires[2 * gate + 1] * channels * kLine;
    T* line = outputs + gate * row.gate_pitch * kLine;
    const T* c = row.coefficients + 4 * gate;
    const auto c0 = hn::Set(d, c[0]), c1 = hn::Set(d, c[1]);
    const auto c2 = hn::Set(d, c[2]), c3 = hn::Set(d, c[3]);
    for (int64_t channel = 0; channel < channels; ++channel) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kLine; i += hn::MaxLanes(d)) {
        const auto a = hn::Load(d, a_line + channel * kLine + i);
        const auto b = hn::Load(d, b_line + channel * kLine + i);
        hn::Store(hn::MulAdd(hn::MulAdd(c3, a, c2), b, hn::MulAdd(c1, a, c0)), d,
                  line + channel * row.channel_pitch * kLine + i);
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

template <typename T, int64_t kLine, bool kOneChannel>
HWY_INLINE void BackwardGates(const GateRow<T> row, const T* HWY_RESTRICT inputs,
                              T* HWY_RESTRICT output_gradients, T* HWY_RESTRICT input_gradients,
                              T* HWY_RESTRICT coefficient_gradients) {
  const hn::ScalableTag<T> d;
  const int64_t channels = kOneChannel ? 1 : row.channels;
  for (int64_t gate = 0; gate < row.gates; ++gate) {
    const int64_t a_line = row.wires[2 * gate] * channels * kLine;
    const int64_t b_line = row.wires[2 * gate + 1] * channels * kLine;
    T* line = output_gradients + gate * row.gate_pitch * kLine;
    const T* c = row.coefficients + 4 * gate;
    const auto c1 = hn::Set(d, c[1]), c2 = hn::Set(d, c[2]), c3 = hn::Set(d, c[3]);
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
        hn::Store(hn::MulAdd(hn::MulAdd(c3, b, c1), pull, hn::Load(d, for_a)), d, for_a);
        T* for_b = input_gradients + b_line + at;
        hn::Store(hn::MulAdd(hn::MulAdd(c3, a, c2), pull, hn::Load(d, for_b)), d, for_b);
      }
    }
    AddLanes(sums, coefficient_gradients + 4 * gate);
  }
}

template <typename T, int64_t kLine>
void Forward(const GateRow<T>& row, const T* inputs, T* outputs) {
  if (row.channels == 1) return ForwardGates<T, kLine, true>(row, inputs, outputs);
  ForwardGates<T, kLine, false>(row, inputs, outputs);
}

template <typename T, int64_t kLine>
void Backward(const GateRow<T>& row, const T* inputs, T* from, T* to, T* totals) {
  if (row.channels == 1) return BackwardGates<T, kLine, true>(row, inputs, from, to, totals);
  BackwardGates<T, kLine, false>(row, inputs, from, to, totals);
}

template <typename T, int64_t kLineBytes = 256>
GateLoops<T> GatesFor(int64_t line_bytes) {
  if constexpr (kLineBytes > 64) {
    if (line_bytes < kLineBytes) return GatesFor<T, kLineBytes / 2>(line_bytes);
  }
  return {Forward<T, kLineBytes / sizeof(T)>, Backward<T, kLineBytes / sizeof(T)>};
}

GateLoops<float> FloatGates(int64_t line_bytes) { return GatesFor<float>(line_bytes); }
GateLoops<double> DoubleGates(int64_t line_bytes) { return GatesFor<double>(line_bytes); }

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(FloatGates);
HWY_EXPORT(DoubleGates);

template <>
GateLoops<float> GateLoops<float>::Find(int64_t line_bytes) {
  return HWY_DYNAMIC_DISPATCH(FloatGates)(line_bytes);
}

template <>
GateLoops<double> GateLoops<double>::Find(int64_t line_bytes) {
  return HWY_DYNAMIC_DISPATCH(DoubleGates)(line_bytes);
}

}  // namespace tensord::kernels::cpu
#endif
