// Float arithmetic, one or two ops a loop. A pair saves a trip through a register; each of its ops
// still rounds, so it gives the bits that two loops would.
#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/pairs.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using enum Arithmetic;

template <Arithmetic kOp, typename V>
HWY_INLINE V Apply(V a, V b) {
  if constexpr (kOp == kNone) return a;
  if constexpr (kOp == kAdd) return a + b;
  if constexpr (kOp == kSubtract) return a - b;
  if constexpr (kOp == kSubtractFrom) return b - a;
  if constexpr (kOp == kMultiply) return a * b;
  if constexpr (kOp == kDivide) return a / b;
}

template <typename T, Arithmetic kFirst, Arithmetic kSecond, bool kStreams>
void Pair(void* out, void* const* in, int64_t count) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto* result = static_cast<T*>(out);
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  const auto* c = kSecond == kNone ? b : static_cast<const T*>(in[2]);
  int64_t i = 0;
  const auto one_by_one = [&](auto until) {
    for (; i < count && !until(); ++i) result[i] = Apply<kSecond>(Apply<kFirst>(a[i], b[i]), c[i]);
  };
  if (kStreams)
    one_by_one([&] { return reinterpret_cast<uintptr_t>(result + i) % kCacheLine == 0; });
#pragma GCC unroll 4
  for (; i + lanes <= count; i += lanes) {
    const auto first = Apply<kFirst>(hn::LoadU(d, a + i), hn::LoadU(d, b + i));
    const auto value = Apply<kSecond>(first, hn::LoadU(d, c + i));
    kStreams ? hn::Stream(value, d, result + i) : hn::StoreU(value, d, result + i);
  }
  one_by_one([] { return false; });
}

template <typename T, Arithmetic kFirst, Arithmetic kSecond>
constexpr PairLoops kLoops = {Pair<T, kFirst, kSecond, false>, Pair<T, kFirst, kSecond, true>};

template <typename T, Arithmetic kFirst>
PairLoops ChooseSecond(Arithmetic second) {
  if (second == kAdd) return kLoops<T, kFirst, kAdd>;
  if (second == kSubtract) return kLoops<T, kFirst, kSubtract>;
  if (second == kSubtractFrom) return kLoops<T, kFirst, kSubtractFrom>;
  return second == kMultiply ? kLoops<T, kFirst, kMultiply> : kLoops<T, kFirst, kNone>;
}

template <typename T>
PairLoops ChooseFirst(Arithmetic first, Arithmetic second) {
  if (first == kAdd) return ChooseSecond<T, kAdd>(second);
  if (first == kSubtract) return ChooseSecond<T, kSubtract>(second);
  return first == kMultiply ? ChooseSecond<T, kMultiply>(second) : ChooseSecond<T, kDivide>(second);
}

PairLoops ChoosePair(Arithmetic first, Arithmetic second, ir::DType dtype) {
  return dtype == ir::DType::kFloat32 ? ChooseFirst<float>(first, second)
                                      : ChooseFirst<double>(first, second);
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChoosePair);

PairLoops FindPair(Arithmetic first, Arithmetic second, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChoosePair)(first, second, dtype);
}

}  // namespace tensord::kernels::cpu
#endif
