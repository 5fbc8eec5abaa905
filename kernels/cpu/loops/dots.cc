// A matrix times a vector. Memory bounds it, and a core reads two distant lines at once faster than
// one.
#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/dots.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Of the lines `first`, `first + gap` and so on.
template <typename T, int kLines>
HWY_INLINE void SomeDots(const Dots& dots, int64_t first, int64_t gap) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* vector = static_cast<const T*>(dots.vector);
  const T* lines[kLines];
  hn::Vec<decltype(d)> sums[kLines];
  for (int i = 0; i < kLines; ++i) {
    lines[i] = static_cast<const T*>(dots.lines) + (first + i * gap) * dots.line_stride;
    sums[i] = hn::Zero(d);
  }
  int64_t at = 0;
  for (; at + lanes <= dots.length; at += lanes) {
    const auto x = hn::LoadU(d, vector + at);
    for (int i = 0; i < kLines; ++i) {
      ReadAhead(lines[i] + at, sizeof(T));
      sums[i] = hn::MulAdd(hn::LoadU(d, lines[i] + at), x, sums[i]);
    }
  }
  for (int i = 0; i < kLines; ++i) {
    T sum = hn::GetLane(hn::SumOfLanes(d, sums[i]));
    for (int64_t rest = at; rest < dots.length; ++rest) sum += lines[i][rest] * vector[rest];
    static_cast<T*>(dots.out)[(first + i * gap) * dots.out_stride] = sum;
  }
}

template <typename T>
void AllDots(const Dots& dots) {
  constexpr int kLines = 2;
  const int64_t gap = dots.count / kLines;
  for (int64_t line = 0; line < gap; ++line) SomeDots<T, kLines>(dots, line, gap);
  for (int64_t line = gap * kLines; line < dots.count; ++line) SomeDots<T, 1>(dots, line, 0);
}

void DispatchDots(const Dots& dots, ir::DType dtype) {
  dtype == ir::DType::kFloat32 ? AllDots<float>(dots) : AllDots<double>(dots);
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(DispatchDots);

void ComputeDots(const Dots& dots, ir::DType dtype) {
  HWY_DYNAMIC_DISPATCH(DispatchDots)(dots, dtype);
}

}  // namespace tensord::kernels::cpu
#endif
