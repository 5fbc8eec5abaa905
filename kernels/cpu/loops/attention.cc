#include "kernels/cpu/loops/attention.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/attention.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Product = typename AttentionLoops<T>::Product;

// The sums that fit in registers beside a line of the right operand.
constexpr int kSumVectors = HWY_TARGET == HWY_AVX3 ? 16 : 8;

template <typename T, int kRows, int kVectors>
HWY_INLINE void MultiplyPatch(const Product<T>& p, int64_t row, int64_t lane) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  hn::Vec<decltype(d)> sums[kRows * kVectors];
#pragma GCC unroll 16
  for (auto& sum : sums) sum = hn::Zero(d);
  const T* left = p.left + row * p.left_row_stride;
  for (int64_t k = 0; k < p.depth; ++k) {
    const T* right = p.right + k * p.right_row_stride + lane;
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      const auto x = hn::Set(d, left[i / kVectors * p.left_row_stride + k * p.left_stride]);
      sums[i] = hn::MulAdd(x, hn::LoadU(d, right + i % kVectors * kLanes), sums[i]);
    }
  }
  const auto factor = hn::Set(d, p.factor);
  const int64_t pitch = p.lanes;
  T* corner = p.sums + row * pitch + lane;
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) {
    T* to = corner + i / kVectors * pitch + i % kVectors * kLanes;
    hn::StoreU(hn::MulAdd(sums[i], factor, hn::LoadU(d, to)), d, to);
  }
}

// The lanes from `lane` on, in bands that are as wide as they can be.
template <typename T, int kVectors>
void MultiplyBands(const Product<T>& p, int64_t lane) {
  constexpr int64_t kBand = kVectors * hn::MaxLanes(hn::ScalableTag<T>());
  constexpr int kRows = HWY_MIN(kSumVectors / kVectors, 8);
  for (; lane + kBand <= p.lanes; lane += kBand) {
    int64_t row = 0;
    for (; row + kRows <= p.rows; row += kRows) MultiplyPatch<T, kRows, kVectors>(p, row, lane);
    for (; row < p.rows; ++row) MultiplyPatch<T, 1, kVectors>(p, row, lane);
  }
  if constexpr (kVectors > 1) MultiplyBands<T, kVectors / 2>(p, lane);
}

template <typename T>
void Multiply(const Product<T>& product) {
  MultiplyBands<T, kSumVectors / 4>(product, 0);
}

template <typename D, typename T = hn::TFromD<D>>
HWY_INLINE void LowerBy(D d, T* scores, int64_t lines, int64_t lanes, T* peaks) {
  for (int64_t lane = 0; lane < lanes; lane += hn::Lanes(d)) {
    auto peak = hn::LoadU(d, peaks + lane);
    hn::StoreU(peak, d, scores + lines * lanes + lane);
    for (int64_t line = 0; line < lines; ++line) {
      peak = hn::Max(peak, hn::LoadU(d, scores + line * lanes + lane));
    }
    hn::StoreU(peak, d, peaks + lane);
    const auto blind = hn::Eq(peak, hn::Set(d, -std::numeric_limits<T>::infinity()));
    const auto shift = hn::IfThenZeroElse(blind, peak);
    for (int64_t line = 0; line <= lines; ++line) {
      T* at = scores + line * lanes + lane;
      hn::StoreU(hn::Sub(hn::LoadU(d, at), shift), d, at);
    }
  }
}

template <typename T>
void Lower(T* scores, int64_t lines, int64_t lanes, T* peaks) {
  if (lanes == 1) return LowerBy(hn::CappedTag<T, 1>(), scores, lines, 1, peaks);
  LowerBy(hn::ScalableTag<T>(), scores, lines, lanes, peaks);
}

template <typename D, typename T = hn::TFromD<D>>
HWY_INLINE void FadeBy(D d, const T* weights, int64_t lines, int64_t lanes, T* totals, T* sums,
                       int64_t width) {
  for (int64_t lane = 0; lane < lanes; lane += hn::Lanes(d)) {
    auto total = hn::Zero(d);
    for (int64_t line = 0; line < lines; ++line) {
      total = hn::Add(total, hn::LoadU(d, weights + line * lanes + lane));
    }
    const auto fade = hn::LoadU(d, weights + lines * lanes + lane);
    hn::StoreU(hn::MulAdd(hn::LoadU(d, totals + lane), fade, total), d, totals + lane);
    for (int64_t line = 0; line < width; ++line) {
      T* at = sums + line * lanes + lane;
      hn::StoreU(hn::Mul(hn::LoadU(d, at), fade), d, at);
    }
  }
}

template <typename T>
void Fade(const T* weights, int64_t lines, int64_t lanes, T* totals, T* sums, int64_t width) {
  if (lanes == 1) return FadeBy(hn::CappedTag<T, 1>(), weights, lines, 1, totals, sums, width);
  FadeBy(hn::ScalableTag<T>(), weights, lines, lanes, totals, sums, width);
}

AttentionLoops<float> FloatAttention() { return {Multiply<float>, Lower<float>, Fade<float>}; }
AttentionLoops<double> DoubleAttention() { return {Multiply<double>, Lower<double>, Fade<double>}; }

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(FloatAttention);
HWY_EXPORT(DoubleAttention);

template <>
AttentionLoops<float> AttentionLoops<float>::Find() {
  return HWY_DYNAMIC_DISPATCH(FloatAttention)();
}

template <>
AttentionLoops<double> AttentionLoops<double>::Find() {
  return HWY_DYNAMIC_DISPATCH(DoubleAttention)();
}

}  // namespace tensord::kernels::cpu
#endif
