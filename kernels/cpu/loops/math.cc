// Square roots and transcendentals. SLEEF supplies most. float32 exp, tanh and erf are our
// own, and inline: they dominate neural networks, and a call for each vector doubles their
// time.
#include <algorithm>
#include <cmath>
#include <concepts>
#include <numbers>

#include "kernels/cpu/loops/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/math.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

// SLEEF's name for a function on this target. Targets with none use the C library. Only in the
// "finz" forms is a lane's result independent of its neighbours.
#undef TENSORD_SLEEF_F32
#undef TENSORD_SLEEF_F64
#if HWY_TARGET == HWY_AVX3
#define TENSORD_SLEEF_F32(name, ulp) Sleef_finz_##name##f16_##ulp##avx512f
#define TENSORD_SLEEF_F64(name, ulp) Sleef_finz_##name##d8_##ulp##avx512f
#elif HWY_TARGET == HWY_AVX2
#define TENSORD_SLEEF_F32(name, ulp) Sleef_finz_##name##f8_##ulp##avx2
#define TENSORD_SLEEF_F64(name, ulp) Sleef_finz_##name##d4_##ulp##avx2
#endif

// The C library's function, as an object.
#define TENSORD_LIBM(name) [](auto... x) -> decltype(std::name(x...)) { return std::name(x...); }

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Vec = hn::Vec<hn::ScalableTag<T>>;

// Applies a function of one or two vectors. The tail takes the same code as the rest, so that a
// result never depends on where its element lies.
template <typename T, auto kFunction, int kArity = 1>
void Transform(void* out, void* const* in, int64_t count) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto* result = static_cast<T*>(out);
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[kArity - 1]);
  const auto apply = [d](T* to, const T* first, [[maybe_unused]] const T* second) HWY_ATTR {
    if constexpr (kArity == 1) {
      hn::StoreU(kFunction(hn::LoadU(d, first)), d, to);
    } else {
      hn::StoreU(kFunction(hn::LoadU(d, first), hn::LoadU(d, second)), d, to);
    }
  };
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + lanes <= count; i += lanes) apply(result + i, a + i, b + i);
  if (lanes == 1 || i == count) return;
  T padded[2][hn::MaxLanes(d)] = {};
  std::copy(a + i, a + count, padded[0]);
  std::copy(b + i, b + count, padded[1]);
  apply(padded[0], padded[0], padded[1]);
  std::copy_n(padded[0], count - i, result + i);
}

#ifdef TENSORD_SLEEF_F32

template <typename T>
using Raw = decltype(Vec<T>::raw);

template <typename T, auto kFunction, typename... Vectors>
Vec<T> CallRaw(Vectors... x) {
  return {kFunction(x.raw...)};
}

// SLEEF's header hides every instruction set that the whole file is not built for.
#define TENSORD_DECLARE_SLEEF(name, ulp)                          \
  extern "C" Raw<float> TENSORD_SLEEF_F32(name, ulp)(Raw<float>); \
  extern "C" Raw<double> TENSORD_SLEEF_F64(name, ulp)(Raw<double>)
#define TENSORD_DECLARE_BINARY_SLEEF(name, ulp)                               \
  extern "C" Raw<float> TENSORD_SLEEF_F32(name, ulp)(Raw<float>, Raw<float>); \
  extern "C" Raw<double> TENSORD_SLEEF_F64(name, ulp)(Raw<double>, Raw<double>)
TENSORD_DECLARE_SLEEF(exp, u10);
TENSORD_DECLARE_SLEEF(exp2, u35);
TENSORD_DECLARE_SLEEF(log2, u35);
TENSORD_DECLARE_SLEEF(expm1, u10);
TENSORD_DECLARE_SLEEF(log, u35);
TENSORD_DECLARE_SLEEF(log1p, u10);
TENSORD_DECLARE_SLEEF(log2, u10);
TENSORD_DECLARE_SLEEF(log10, u10);
TENSORD_DECLARE_SLEEF(sin, u35);
TENSORD_DECLARE_SLEEF(cos, u35);
TENSORD_DECLARE_SLEEF(tan, u35);
TENSORD_DECLARE_SLEEF(sinh, u35);
TENSORD_DECLARE_SLEEF(cosh, u35);
TENSORD_DECLARE_SLEEF(tanh, u35);
TENSORD_DECLARE_SLEEF(asin, u35);
TENSORD_DECLARE_SLEEF(acos, u35);
TENSORD_DECLARE_SLEEF(atan, u35);
TENSORD_DECLARE_SLEEF(asinh, u10);
TENSORD_DECLARE_SLEEF(acosh, u10);
TENSORD_DECLARE_SLEEF(atanh, u10);
TENSORD_DECLARE_SLEEF(erf, u10);
TENSORD_DECLARE_BINARY_SLEEF(atan2, u35);
TENSORD_DECLARE_BINARY_SLEEF(hypot, u35);
TENSORD_DECLARE_BINARY_SLEEF(pow, u10);

template <typename T, auto kFunction>
constexpr Loop kSleefLoop = [] {
  if constexpr (std::invocable<decltype(kFunction), Raw<T>>) {
    return Transform<T, CallRaw<T, kFunction, Vec<T>>>;
  } else {
    return Transform<T, CallRaw<T, kFunction, Vec<T>, Vec<T>>, 2>;
  }
}();

// Some of SLEEF's functions give infinity or NaN long before they should, or 0 for the least
// subnormal. The C library, which is right everywhere but slow, takes the lanes that come out so.
template <typename T, auto kFunction, typename Exact, typename... Rest>
HWY_INLINE Vec<T> Mended(Vec<T> x, Rest... rest) {
  const hn::ScalableTag<T> d;
  const auto ordinary = [d](Vec<T> v)
                            HWY_ATTR { return hn::And(hn::IsFinite(v), hn::Ne(v, hn::Zero(d))); };
  const Vec<T> y = CallRaw<T, kFunction>(x, rest...);
  const auto suspect = hn::AndNot(ordinary(y), ordinary(x));
  if (HWY_LIKELY(hn::AllFalse(d, suspect))) return y;
  T lanes[hn::MaxLanes(d)];
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    lanes[i] = Exact{}(hn::ExtractLane(x, i), hn::ExtractLane(rest, i)...);
  }
  return hn::IfThenElse(suspect, hn::LoadU(d, lanes), y);
}

template <typename T, auto kFunction, typename Exact>
Loop MendedLoop(Exact /*exact*/) {
  if constexpr (std::invocable<Exact, T>) {
    return Transform<T, Mended<T, kFunction, Exact>>;
  } else {
    return Transform<T, Mended<T, kFunction, Exact, Vec<T>>, 2>;
  }
}

// SLEEF overflows a little before a double does.
HWY_INLINE Vec<double> DoubleExp(Vec<double> x) {
  const hn::ScalableTag<double> d;
  const auto large = hn::Gt(x, hn::Set(d, 709));
  const auto lowered = hn::IfThenElse(large, hn::Sub(x, hn::Set(d, 1)), x);
  const auto y = CallRaw<double, TENSORD_SLEEF_F64(exp, u10)>(lowered);
  return hn::IfThenElse(large, hn::Mul(y, hn::Set(d, std::numbers::e)), y);
}
constexpr Loop kDoubleExp = Transform<double, DoubleExp>;

// For a positive base and a finite exponent, 2^(y log2 x) in double is all but exact, and takes a
// fraction of the time that SLEEF's pairs of floats do.
HWY_INLINE Vec<float> FloatPower(Vec<float> x, Vec<float> y) {
  const hn::ScalableTag<float> d;
  const hn::Half<decltype(d)> half;
  const auto in_double = [half](auto base, auto exponent) HWY_ATTR {
    const hn::ScalableTag<double> wide;
    const auto log = CallRaw<double, TENSORD_SLEEF_F64(log2, u35)>(hn::PromoteTo(wide, base));
    return hn::DemoteTo(
        half, CallRaw<double, TENSORD_SLEEF_F64(exp2, u35)>(log * hn::PromoteTo(wide, exponent)));
  };
  const auto ordinary = hn::And(hn::And(hn::Gt(x, hn::Zero(d)), hn::IsFinite(x)), hn::IsFinite(y));
  const auto quick = hn::Combine(d, in_double(hn::UpperHalf(half, x), hn::UpperHalf(half, y)),
                                 in_double(hn::LowerHalf(x), hn::LowerHalf(y)));
  if (hn::AllTrue(d, ordinary)) return quick;
  using Exact = decltype([](float base, float exponent) { return std::pow(base, exponent); });
  return hn::IfThenElse(ordinary, quick, Mended<float, TENSORD_SLEEF_F32(pow, u10), Exact>(x, y));
}
constexpr Loop kFloatPower = Transform<float, FloatPower, 2>;

#undef TENSORD_LIBRARY_LOOP
#define TENSORD_LIBRARY_LOOP(name, ulp)                     \
  (single ? kSleefLoop<float, TENSORD_SLEEF_F32(name, ulp)> \
          : kSleefLoop<double, TENSORD_SLEEF_F64(name, ulp)>)
#undef TENSORD_MENDED_LOOP
#define TENSORD_MENDED_LOOP(name, ulp)                                          \
  (single ? MendedLoop<float, TENSORD_SLEEF_F32(name, ulp)>(TENSORD_LIBM(name)) \
          : MendedLoop<double, TENSORD_SLEEF_F64(name, ulp)>(TENSORD_LIBM(name)))

#else

template <typename T, typename Function>
void EachElement(void* out, void* const* in, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T x = static_cast<const T*>(in[0])[i];
    if constexpr (std::invocable<Function, T>) {
      static_cast<T*>(out)[i] = Function{}(x);
    } else {
      static_cast<T*>(out)[i] = Function{}(x, static_cast<const T*>(in[1])[i]);
    }
  }
}

constexpr Loop kDoubleExp = EachElement<double, decltype([](double x) { return std::exp(x); })>;
constexpr Loop kFloatPower = EachElement<float, decltype(TENSORD_LIBM(pow))>;

template <typename Function>
Loop ScalarLoop(bool single, Function /*function*/) {
  return single ? EachElement<float, Function> : EachElement<double, Function>;
}

#undef TENSORD_LIBRARY_LOOP
#define TENSORD_LIBRARY_LOOP(name, ulp) ScalarLoop(single, TENSORD_LIBM(name))
#undef TENSORD_MENDED_LOOP
#define TENSORD_MENDED_LOOP TENSORD_LIBRARY_LOOP

#endif

using Floats = Vec<float>;
constexpr hn::ScalableTag<float> kFloats;

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }

HWY_INLINE Floats IfAbove(Floats x, float limit, Floats yes, Floats no) {
  return hn::IfThenElse(hn::Gt(x, Splat(limit)), yes, no);
}

// On some targets, hn::Min and hn::Max would lose a NaN.
HWY_INLINE Floats AtMost(Floats x, float limit) { return IfAbove(x, limit, Splat(limit), x); }
HWY_INLINE Floats AtLeast(Floats x, float limit) {
  return hn::IfThenElse(hn::Lt(x, Splat(limit)), Splat(limit), x);
}

HWY_INLINE Floats PowerOfTwo(Floats exponent) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::ScalableTag<int32_t>(), exponent)));
}

HWY_INLINE Floats TimesPowerOfTwo(Floats x, Floats n);

#include "kernels/cpu/loops/elementary-inl.h"

// Two steps reach subnormals and infinity. The first is exact.
HWY_INLINE Floats TimesPowerOfTwo(Floats x, Floats n) {
  const Floats later = hn::CopySign(Splat(64), n);
  return x * PowerOfTwo(n - later + Splat(kExponentShift)) *
         PowerOfTwo(later + Splat(kExponentShift));
}

HWY_INLINE Floats Exp(Floats x) {
  const bool is_modest = hn::AllFalse(kFloats, hn::Gt(hn::Abs(x), Splat(64)));
  return HWY_LIKELY(is_modest) ? ModestExp(x) : AnyExp(x);
}

template <typename T>
HWY_INLINE Vec<T> Sqrt(Vec<T> x) {
  return hn::Sqrt(x);
}

Loop ChooseMath(ir::ScalarOp op, ir::DType dtype) {
  using enum ir::ScalarOp;
  if (!IsFloating(dtype)) return nullptr;
  const bool single = dtype == ir::DType::kFloat32;
  // clang-format off
  switch (op) {
    case kSqrt: return single ? Transform<float, Sqrt<float>> : Transform<double, Sqrt<double>>;
    case kExp: return single ? Transform<float, Exp> : kDoubleExp;
    case kTanh: return single ? Transform<float, Tanh> : TENSORD_LIBRARY_LOOP(tanh, u35);
    case kLog: return TENSORD_LIBRARY_LOOP(log, u35);
    case kSin: return TENSORD_LIBRARY_LOOP(sin, u35);
    case kCos: return TENSORD_LIBRARY_LOOP(cos, u35);
    case kTan: return TENSORD_LIBRARY_LOOP(tan, u35);
    case kExpm1: return TENSORD_MENDED_LOOP(expm1, u10);
    case kLog1p: return TENSORD_MENDED_LOOP(log1p, u10);
    case kLog2: return TENSORD_LIBRARY_LOOP(log2, u10);
    case kLog10: return TENSORD_LIBRARY_LOOP(log10, u10);
    case kSinh: return TENSORD_MENDED_LOOP(sinh, u35);
    case kCosh: return TENSORD_MENDED_LOOP(cosh, u35);
    case kAsin: return TENSORD_LIBRARY_LOOP(asin, u35);
    case kAcos: return TENSORD_LIBRARY_LOOP(acos, u35);
    case kAtan: return TENSORD_LIBRARY_LOOP(atan, u35);
    case kAsinh: return TENSORD_MENDED_LOOP(asinh, u10);
    case kAcosh: return TENSORD_MENDED_LOOP(acosh, u10);
    case kAtanh: return TENSORD_MENDED_LOOP(atanh, u10);
    case kErf: return single ? Transform<float, Erf> : TENSORD_LIBRARY_LOOP(erf, u10);
    case kAtan2: return TENSORD_LIBRARY_LOOP(atan2, u35);
    case kHypot: return TENSORD_LIBRARY_LOOP(hypot, u35);
    case kPower: return single ? kFloatPower : TENSORD_MENDED_LOOP(pow, u10);
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseMath);

Loop FindMath(ir::ScalarOp op, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseMath)(op, dtype);
}

}  // namespace tensord::kernels::cpu
#endif
