// Reductions and scans, and the search that top-k filters with.
#include <limits>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/loops/scalar_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/reduce.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A rule is a reduction of `Element`s, whose state is a `Value` and an `Extra`. `Fold` takes a run
// of elements, `Absorb` one, and `Merge` the state of later ones. `kNeutral` changes no element,
// where a sum's `kStart` would change -0.0.

// Integers wrap. float32 adds up in double, so the order of the terms all but never shows.
template <typename T, typename Wide>
struct Sum {
  using Element = T;
  using Value = Wide;
  using Extra = uint8_t;
  static constexpr Value kStart = 0;
  static constexpr Value kNeutral = -kStart;

  static void Absorb(Value& sum, Extra& /*none*/, T x, int64_t /*position*/) { sum += x; }
  static void Merge(Value& sum, Extra& /*none*/, Value later, Extra /*none*/) { sum += later; }
  static T Result(Value sum, Extra /*none*/) { return static_cast<T>(sum); }

  static void Fold(Value& sum, Extra& /*none*/, const T* x, int64_t count, int64_t /*position*/) {
    Value total = kNeutral;
    int64_t i = 0;
    if constexpr (std::same_as<T, float>) {
      const hn::ScalableTag<double> d;
      const hn::Rebind<float, decltype(d)> narrow;
      const auto lanes = static_cast<int64_t>(hn::Lanes(d));
      if (count >= 4 * lanes) {
        auto a = hn::Set(d, kNeutral), b = a, c = a, e = a;
        for (; i + 4 * lanes <= count; i += 4 * lanes) {
          a = hn::Add(a, hn::PromoteTo(d, hn::LoadU(narrow, x + i)));
          b = hn::Add(b, hn::PromoteTo(d, hn::LoadU(narrow, x + i + lanes)));
          c = hn::Add(c, hn::PromoteTo(d, hn::LoadU(narrow, x + i + 2 * lanes)));
          e = hn::Add(e, hn::PromoteTo(d, hn::LoadU(narrow, x + i + 3 * lanes)));
        }
        total = hn::GetLane(hn::SumOfLanes(d, hn::Add(hn::Add(a, b), hn::Add(c, e))));
      }
    }
    for (; i < count; ++i) total += x[i];
    sum += total;
  }
};

// float64 has nothing wider, so it carries the rounding error of each addition (Knuth's TwoSum).
struct CompensatedSum {
  using Element = double;
  using Value = double;
  using Extra = double;
  static constexpr Value kStart = 0;
  static constexpr Value kNeutral = -kStart;

  template <typename V>
  static HWY_INLINE void Add(V& sum, V& error, V x) {
    const V total = sum + x;
    const V part = total - sum;
    error = error + ((sum - (total - part)) + (x - part));
    sum = total;
  }

  static void Absorb(Value& sum, Extra& error, double x, int64_t /*position*/) {
    Add(sum, error, x);
  }

  static void Merge(Value& sum, Extra& error, Value later, Extra later_error) {
    Add(sum, error, later);
    error += later_error;
  }

  // An infinite sum leaves NaN as its error, and adding 0 would lose the sign of -0.0.
  static double Result(Value sum, Extra error) { return std::abs(error) > 0 ? sum + error : sum; }

  static void Fold(Value& sum, Extra& error, const double* x, int64_t count, int64_t /*position*/) {
    const hn::ScalableTag<double> d;
    constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
    Value total = sum;
    Extra lost = error;
    int64_t i = 0;
    if (count >= 2 * kLanes) {
      auto sums = hn::Set(d, kNeutral), errors = hn::Zero(d);
      for (; i + kLanes <= count; i += kLanes) Add(sums, errors, hn::LoadU(d, x + i));
      double lanes[kLanes];
      hn::StoreU(sums, d, lanes);
      for (const double lane : lanes) Add(total, lost, lane);
      lost += hn::GetLane(hn::SumOfLanes(d, errors));
    }
    for (; i < count; ++i) Add(total, lost, x[i]);
    sum = total;
    error = lost;
  }
};

// Floats multiply one after another: in any other order, a 0 could meet an overflow and give NaN.
template <typename T, typename Wide>
struct Product {
  using Element = T;
  using Value = Wide;
  using Extra = uint8_t;
  static constexpr Value kStart = 1;
  static constexpr Value kNeutral = 1;
  static constexpr bool kInOrder = std::floating_point<T>;

  static void Absorb(Value& product, Extra& /*none*/, T x, int64_t /*position*/) { product *= x; }
  static void Merge(Value& product, Extra& /*none*/, Value later, Extra /*none*/) {
    product *= later;
  }
  static T Result(Value product, Extra /*none*/) { return static_cast<T>(product); }

  static void Fold(Value& product, Extra& /*none*/, const T* x, int64_t count,
                   int64_t /*position*/) {
    Value total = product;
    for (int64_t i = 0; i < count; ++i) total *= x[i];
    product = total;
  }
};

template <typename T, bool kGreatest>
struct Extreme {
  using Element = T;
  using Value = T;
  using Extra = uint8_t;
  using Limits = std::numeric_limits<T>;
  static constexpr Value kStart = [] {
    if constexpr (Limits::has_infinity) return kGreatest ? -Limits::infinity() : Limits::infinity();
    return kGreatest ? Limits::min() : Limits::max();
  }();

  static T Pick(T a, T b) {
    return Apply<(kGreatest ? ir::ScalarOp::kMaximum : ir::ScalarOp::kMinimum)>(a, b);
  }
  template <typename V>
  static HWY_INLINE V PickLanes(V a, V b) {
    return kGreatest ? hn::Max(a, b) : hn::Min(a, b);
  }

  static T Of(const T* x, int64_t count) {
    T best = kStart;
    if constexpr (std::floating_point<T>) {
      const hn::ScalableTag<T> d;
      const auto lanes = static_cast<int64_t>(hn::Lanes(d));
      if (count >= 2 * lanes) {
        // The last pair of vectors overlaps the one before, which does an extreme no harm.
        auto a = hn::LoadU(d, x + count - lanes), b = hn::LoadU(d, x + count - 2 * lanes);
        auto nan = hn::Or(hn::IsNaN(a), hn::IsNaN(b));
        for (int64_t i = 0; i + 2 * lanes < count; i += 2 * lanes) {
          const auto first = hn::LoadU(d, x + i), second = hn::LoadU(d, x + i + lanes);
          nan = hn::Or(nan, hn::Or(hn::IsNaN(first), hn::IsNaN(second)));
          a = PickLanes(a, first);
          b = PickLanes(b, second);
        }
        if (!hn::AllFalse(d, nan)) return Limits::quiet_NaN();
        a = PickLanes(a, b);
        return hn::GetLane(kGreatest ? hn::MaxOfLanes(d, a) : hn::MinOfLanes(d, a));
      }
    }
    for (int64_t i = 0; i < count; ++i) best = Pick(best, x[i]);
    return best;
  }

  static void Absorb(T& best, Extra& /*none*/, T x, int64_t /*position*/) { best = Pick(best, x); }
  static void Merge(T& best, Extra& /*none*/, T later, Extra /*none*/) { best = Pick(best, later); }
  static T Result(T best, Extra /*none*/) { return best; }
  static void Fold(T& best, Extra& /*none*/, const T* x, int64_t count, int64_t /*position*/) {
    best = Pick(best, Of(x, count));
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
    const bool beats = Beats(x, best);
    where = beats ? position : where;
    best = beats ? x : best;
  }
  static void Merge(T& best, int64_t& where, T later, int64_t position) {
    Absorb(best, where, later, position);
  }
  static int64_t Result(T /*best*/, int64_t where) { return where; }

  static void Fold(T& best, int64_t& where, const T* x, int64_t count, int64_t position) {
    const T extreme = Extreme<T, kGreatest>::Of(x, count);
    if (!Beats(extreme, best)) return;
    best = extreme;
    where = position + FindFirst(x, count, [extreme](T y) { return (y == extreme) | IsNan(y); });
  }
};

template <typename Rule>
struct Loops {
  using Element = typename Rule::Element;
  using Value = typename Rule::Value;
  using Extra = typename Rule::Extra;

  static Value* Values(Partials partials) { return static_cast<Value*>(partials.value); }
  static Extra* Extras(Partials partials) { return static_cast<Extra*>(partials.extra); }

  static void StartAt(Value value, Partials p, int64_t count) {
    for (int64_t i = 0; i < count; ++i) Values(p)[i] = value;
    for (int64_t i = 0; i < count; ++i) Extras(p)[i] = 0;
  }

  static void Start(Partials p, int64_t count) { StartAt(Rule::kStart, p, count); }
  static void StartScan(Partials p, int64_t count) { StartAt(Rule::kNeutral, p, count); }

  static void Fold(Partials p, const void* x, int64_t rows, int64_t columns, int64_t position) {
    for (int64_t row = 0; row < rows; ++row) {
      const Element* elements = static_cast<const Element*>(x) + row * columns;
      Rule::Fold(Values(p)[row], Extras(p)[row], elements, columns, position);
    }
  }

  static void Absorb(Partials p, const void* x, int64_t rows, int64_t columns, int64_t position) {
    for (int64_t column = 0; column < columns; ++column) {
      const Element* elements = static_cast<const Element*>(x) + column * rows;
      TENSORD_INDEPENDENT
      for (int64_t i = 0; i < rows; ++i) {
        Rule::Absorb(Values(p)[i], Extras(p)[i], elements[i], position + column);
      }
    }
  }

  static void Merge(Partials p, Partials later, int64_t count) {
    TENSORD_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      Rule::Merge(Values(p)[i], Extras(p)[i], Values(later)[i], Extras(later)[i]);
    }
  }

  static void Finish(void* out, Partials p, int64_t count) {
    auto* results = static_cast<decltype(Rule::Result({}, {}))*>(out);
    TENSORD_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) results[i] = Rule::Result(Values(p)[i], Extras(p)[i]);
  }

  static void Along(Partials p, void* out, const void* x, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
      Value value = Values(p)[row];
      Extra extra = Extras(p)[row];
      for (int64_t i = row * columns; i < (row + 1) * columns; ++i) {
        Rule::Absorb(value, extra, static_cast<const Element*>(x)[i], 0);
        static_cast<Element*>(out)[i] = Rule::Result(value, extra);
      }
      Values(p)[row] = value;
      Extras(p)[row] = extra;
    }
  }

  static void Across(Partials p, void* out, const void* x, int64_t rows, int64_t columns) {
    for (int64_t first = 0; first < rows * columns; first += rows) {
      TENSORD_INDEPENDENT
      for (int64_t i = 0; i < rows; ++i) {
        Rule::Absorb(Values(p)[i], Extras(p)[i], static_cast<const Element*>(x)[first + i], 0);
        static_cast<Element*>(out)[first + i] = Rule::Result(Values(p)[i], Extras(p)[i]);
      }
    }
  }

  static constexpr bool kInOrder = requires { requires Rule::kInOrder; };
  static constexpr Reducer kReducer = {Start, Fold, Absorb, Merge, Finish, kInOrder};
  static constexpr Scanner kScanner = {
      {StartScan, Fold, Absorb, Merge, Finish, kInOrder}, Along, Across};
};

// Calls `visit` with the Loops of a sum or a product.
template <typename Visitor>
auto DispatchAccumulation(ir::ReduceOp op, ir::DType dtype, Visitor visit) {
  if (op == ir::ReduceOp::kSum) {
    if (dtype == ir::DType::kFloat32) return visit(Loops<Sum<float, double>>());
    if (dtype == ir::DType::kFloat64) return visit(Loops<CompensatedSum>());
    return visit(Loops<Sum<uint64_t, uint64_t>>());
  }
  if (dtype == ir::DType::kFloat32) return visit(Loops<Product<float, double>>());
  if (dtype == ir::DType::kFloat64) return visit(Loops<Product<double, double>>());
  return visit(Loops<Product<uint64_t, uint64_t>>());
}

Scanner ChooseScanner(ir::ReduceOp op, ir::DType dtype) {
  return DispatchAccumulation(op, dtype, []<typename L>(L) { return L::kScanner; });
}

Reducer ChooseReducer(ir::ReduceOp op, ir::DType dtype) {
  using enum ir::ReduceOp;
  if (op == kSum || op == kProduct) {
    return DispatchAccumulation(op, dtype, []<typename L>(L) { return L::kReducer; });
  }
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

HWY_EXPORT(ChooseReducer);
HWY_EXPORT(ChooseScanner);
HWY_EXPORT(ChooseSearch);

Reducer FindReducer(ir::ReduceOp op, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseReducer)(op, dtype);
}

Scanner FindScanner(ir::ReduceOp op, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseScanner)(op, dtype);
}

SearchLoop FindSearch(ir::DType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseSearch)(dtype); }

}  // namespace tensord::kernels::cpu
#endif
