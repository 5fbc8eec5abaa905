// The least and the greatest elements, and the search that top-k filters with.
#include <algorithm>
#include <limits>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/loops/scalar_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/extremes.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

#include "kernels/cpu/loops/rule-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T, bool kGreatest>
struct Extreme {
  using Element = T;
  using Value = T;
  using Extra = Nothing;
  using Limits = std::numeric_limits<T>;
  static constexpr Value kStart = [] {
    if constexpr (Limits::has_infinity) return kGreatest ? -Limits::infinity() : Limits::infinity();
    return kGreatest ? Limits::min() : Limits::max();
  }();
  static constexpr bool kAnyOrder = true;

  static T Pick(T best, T x) { return ((kGreatest ? x > best : x < best) | IsNan(x)) ? x : best; }
  template <typename V>
  static HWY_INLINE V PickLanes(V a, V b) {
    return kGreatest ? hn::Max(a, b) : hn::Min(a, b);
  }

  // The extreme of a run, and a position at or not far before its first place there.
  struct Found {
    T value;
    int64_t from;
  };

  static HWY_INLINE Found Of(const T* x, int64_t count) {
    if constexpr (std::floating_point<T>) {
      const hn::ScalableTag<T> d;
      const auto lanes = static_cast<int64_t>(hn::Lanes(d));
      if (count >= 2 * lanes) {
        auto best = hn::Set(d, kStart);
        // Where each lane last improved. A float holds any position in a tile exactly.
        auto from = hn::Zero(d);
        auto nan = hn::FirstN(d, 0);
        for (int64_t next = 0; next < count; next += 2 * lanes) {
          // The last pair of vectors overlaps the one before, which does an extreme no harm.
          const int64_t i = std::min(next, count - 2 * lanes);
          ReadAhead(x + i, 2 * lanes * sizeof(T));
          const auto first = hn::LoadU(d, x + i), second = hn::LoadU(d, x + i + lanes);
          nan = hn::Or(nan, hn::Or(hn::IsNaN(first), hn::IsNaN(second)));
          const auto better = PickLanes(best, PickLanes(first, second));
          from = hn::IfThenElse(hn::Eq(better, best), from, hn::Set(d, static_cast<T>(i)));
          best = better;
        }
        if (!hn::AllFalse(d, nan)) return {Limits::quiet_NaN(), 0};
        const auto extreme = kGreatest ? hn::MaxOfLanes(d, best) : hn::MinOfLanes(d, best);
        from = hn::IfThenElse(hn::Eq(best, extreme), from, hn::Set(d, Limits::max()));
        return {hn::GetLane(extreme), static_cast<int64_t>(hn::GetLane(hn::MinOfLanes(d, from)))};
      }
    }
    constexpr int64_t kBlock = 1024 / sizeof(T);
    Found found = {kStart, 0};
    for (int64_t at = 0; at < count; at += kBlock) {
      const int64_t length = std::min(kBlock, count - at);
      ReadAhead(x + at, length * int64_t{sizeof(T)});
      T best = found.value;
      for (int64_t i = 0; i < length; ++i) best = Pick(best, x[at + i]);
      found = {best, best == found.value ? found.from : at};
    }
    return found;
  }

  static void Absorb(T& best, Extra& /*none*/, T x, int64_t /*position*/) { best = Pick(best, x); }
  static void Merge(T& best, Extra& /*none*/, T later, Extra /*none*/) { best = Pick(best, later); }
  static T Result(T best, Extra /*none*/) { return best; }
  static void Fold(T& best, Extra& /*none*/, const T* x, int64_t count, int64_t /*position*/) {
    best = Pick(best, Of(x, count).value);
  }
};

// The first position at which `matches` holds, tried a vectorisable block at a time.
template <typename T, typename Predicate>
HWY_INLINE int64_t FindFirst(const T* x, int64_t count, Predicate matches) {
  constexpr int64_t kBlock = 64;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    hwy::MakeUnsigned<T> any = 0;
    for (int64_t j = 0; j < kBlock; ++j) any |= matches(x[i + j]) ? 1 : 0;
    if (any != 0) break;
  }
  while (i < count && !matches(x[i])) ++i;
  return i;
}

// It starts at position 0, which is right if no element beats the starting value.
template <typename T, bool kGreatest>
struct ArgExtreme {
  using Element = T;
  using Value = T;
  using Extra = int64_t;
  static constexpr Value kStart = Extreme<T, kGreatest>::kStart;

  static bool Beats(T x, T best) { return !IsNan(best) & !(kGreatest ? x <= best : x >= best); }

  static void Absorb(T& best, int64_t& where, T x, int64_t position) {
    where = Beats(x, best) ? position : where;
    best = Extreme<T, kGreatest>::Pick(best, x);
  }
  static void Merge(T& best, int64_t& where, T later, int64_t position) {
    Absorb(best, where, later, position);
  }
  static int64_t Result(T /*best*/, int64_t where) { return where; }

  static void Fold(T& best, int64_t& where, const T* x, int64_t count, int64_t position) {
    const auto [extreme, from] = Extreme<T, kGreatest>::Of(x, count);
    if (!Beats(extreme, best)) return;
    best = extreme;
    where = position + from + FindFirst(x + from, count - from, [wanted = extreme](T y) {
              return (y == wanted) | IsNan(y);
            });
  }
};

Reducer ChooseExtreme(ir::ReduceOp op, ir::DType dtype) {
  using enum ir::ReduceOp;
  return DispatchNumber(dtype, [&]<typename T>(T) {
    if (op == kMin) return Loops<Extreme<T, false>>::kReducer;
    if (op == kMax) return Loops<Extreme<T, true>>::kReducer;
    if (op == kArgMin) return Loops<ArgExtreme<T, false>>::kReducer;
    return Loops<ArgExtreme<T, true>>::kReducer;
  });
}

template <typename T>
int64_t Search(const void* x, int64_t count, const void* threshold) {
  const T limit = *static_cast<const T*>(threshold);
  return FindFirst(static_cast<const T*>(x), count, [limit](T y) { return !(y <= limit); });
}

SearchLoop ChooseSearch(ir::DType dtype) {
  return DispatchNumber(dtype, []<typename T>(T) -> SearchLoop { return Search<T>; });
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseExtreme);
HWY_EXPORT(ChooseSearch);

Reducer FindExtreme(ir::ReduceOp op, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseExtreme)(op, dtype);
}

SearchLoop FindSearch(ir::DType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseSearch)(dtype); }

}  // namespace tensord::kernels::cpu
#endif
