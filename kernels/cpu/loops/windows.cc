#include "kernels/cpu/loops/windows.h"

#include <algorithm>

#include "kernels/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/windows.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;

// Keeps kRows by kVectors sums in registers.
template <typename T, int kVectors, bool kLanewise>
void MultiplyWindows(const WindowProduct& product) {
  // Nine divides the taps of the commonest filters.
  constexpr int kRows = kVectors > (kHas32Registers ? 3 : 1) ? 6 : 9;
  static_assert(kRows <= kSpareRows + 1);
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const size_t last = product.rows.size() - 1;
  T* out = static_cast<T*>(product.sums);
  for (size_t first = 0; first <= last; first += kRows) {
    const T* rows[kRows];
    hn::Vec<decltype(d)> sums[kRows * kVectors];
#pragma GCC unroll 9
    for (int i = 0; i < kRows; ++i) {
      rows[i] = static_cast<const T*>(product.patch) + product.rows[std::min(first + i, last)];
    }
#pragma GCC unroll 32
    for (auto& sum : sums) sum = hn::Zero(d);

    const T* panel = static_cast<const T*>(product.panel);
    for (const int64_t step : product.steps) {
      hn::Vec<decltype(d)> right[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) right[j] = hn::Load(d, panel + j * lanes);
      panel += kVectors * lanes;
#pragma GCC unroll 9
      for (int i = 0; i < kRows; ++i) {
        const auto left = kLanewise ? hn::Load(d, rows[i] + step) : hn::Set(d, rows[i][step]);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          sums[i * kVectors + j] = hn::MulAdd(left, right[j], sums[i * kVectors + j]);
        }
      }
    }

    const bool adds = product.adds;
#pragma GCC unroll 32
    for (const auto& sum : sums) {
      hn::Store(adds ? hn::Add(sum, hn::Load(d, out)) : sum, d, out);
      out += lanes;
    }
  }
}

template <typename T, int kVectors, bool kLanewise = false>
WindowLoop LoopOf() {
  return {MultiplyWindows<T, kVectors, kLanewise>,
          static_cast<int64_t>(kVectors * hn::Lanes(hn::ScalableTag<T>()))};
}

template <typename T, int kVectors = kHas32Registers ? 4 : 2>
WindowLoop WidestLoop(int64_t columns) {
  const WindowLoop loop = LoopOf<T, kVectors>();
  if constexpr (kVectors > 1) {
    const int64_t needed = RoundUp(columns, loop.width / kVectors);
    if (8 * RoundUp(columns, loop.width) > 9 * needed) return WidestLoop<T, kVectors / 2>(columns);
  }
  return loop;
}

WindowLoop ChooseWindowLoop(ir::DType dtype, int64_t columns) {
  return dtype == ir::DType::kFloat32 ? WidestLoop<float>(columns) : WidestLoop<double>(columns);
}

WindowLoop ChooseLanewiseLoop(ir::DType dtype) {
  return dtype == ir::DType::kFloat32 ? LoopOf<float, 1, true>() : LoopOf<double, 1, true>();
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseWindowLoop);
HWY_EXPORT(ChooseLanewiseLoop);

WindowLoop FindWindowLoop(ir::DType dtype, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(ChooseWindowLoop)(dtype, columns);
}

WindowLoop FindLanewiseLoop(ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseLanewiseLoop)(dtype);
}

}  // namespace tensord::kernels::cpu
#endif
