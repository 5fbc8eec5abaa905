// Sums and products, as reductions and as scans.
#include <cmath>
#include <concepts>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/sums.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

#include "kernels/cpu/loops/rule-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Integers wrap. float32 adds up in double, so the order of the terms all but never shows.
template <typename T, typename Wide>
struct Sum {
  using Element = T;
  using Value = Wide;
  using Extra = Nothing;
  static constexpr Value kStart = 0;
  static constexpr Value kNeutral = -kStart;
  static constexpr bool kAnyOrder = true;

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
          ReadAhead(x + i, 4 * lanes * sizeof(T));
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

struct Count : Sum<uint8_t, uint64_t> {
  static uint64_t Result(Value count, Extra /*none*/) { return count; }
  static void Fold(Value& sum, Extra& /*none*/, const uint8_t* x, int64_t count,
                   int64_t /*position*/) {
    sum += CountTrue(x, count);
  }
};

// float64 has nothing wider, so it carries the rounding error of each addition (Knuth's TwoSum).
struct CompensatedSum {
  using Element = double;
  using Value = double;
  using Extra = double;
  static constexpr Value kStart = 0;
  static constexpr Value kNeutral = -kStart;
  static constexpr bool kAnyOrder = true;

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
      for (; i + kLanes <= count; i += kLanes) {
        ReadAhead(x + i, kLanes * sizeof(double));
        Add(sums, errors, hn::LoadU(d, x + i));
      }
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
  using Extra = Nothing;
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

Reducer ChooseAccumulation(ir::ReduceOp op, ir::DType dtype) {
  if (dtype == ir::DType::kBool) return Loops<Count>::kReducer;
  return DispatchAccumulation(op, dtype, []<typename L>(L) { return L::kReducer; });
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseAccumulation);
HWY_EXPORT(ChooseScanner);

Reducer FindReducer(ir::ReduceOp op, ir::DType dtype) {
  if (op != ir::ReduceOp::kSum && op != ir::ReduceOp::kProduct) return FindExtreme(op, dtype);
  return HWY_DYNAMIC_DISPATCH(ChooseAccumulation)(op, dtype);
}

Scanner FindScanner(ir::ReduceOp op, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseScanner)(op, dtype);
}

}  // namespace tensord::kernels::cpu
#endif
