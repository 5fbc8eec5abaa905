// Types and casts. Every kernel starts with this, and there are no headers to lean on.

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
// 0 or 1.
using boolean = u8;

template <typename Part>
struct alignas(2 * sizeof(Part)) ComplexOf {
  Part real;
  Part imag;
};
using c64 = ComplexOf<f32>;
using c128 = ComplexOf<f64>;

template <bool kFirst, typename First, typename Second>
struct Choice {
  using Type = First;
};
template <typename First, typename Second>
struct Choice<false, First, Second> {
  using Type = Second;
};
template <bool kFirst, typename First, typename Second>
using Either = typename Choice<kFirst, First, Second>::Type;

template <int kBytes>
using Unsigned = Either<kBytes <= 2, Either<kBytes == 1, u8, u16>, Either<kBytes == 4, u32, u64>>;

template <typename A, typename B>
constexpr bool kIsSame = false;
template <typename T>
constexpr bool kIsSame<T, T> = true;

// The 16-bit floats are for storage, and do not count as floats here.
struct f16;
struct bf16;
template <typename T>
constexpr bool kIsHalf = kIsSame<T, f16> || kIsSame<T, bf16>;
template <typename T>
constexpr bool kIsFloat = kIsSame<T, f32> || kIsSame<T, f64>;
template <typename T>
constexpr bool kIsSigned = kIsSame<T, i8> || kIsSame<T, i16> || kIsSame<T, i32> || kIsSame<T, i64>;

// Arithmetic in this type wraps where T's would be undefined.
template <typename T>
using Wrapping = Either<kIsFloat<T>, T, Either<sizeof(T) == 8, u64, u32>>;

// A type of at least kBytes, which is 4 or 8, that holds every value of T.
template <typename T, int kBytes>
using Widened =
    Either<sizeof(T) >= kBytes, T, Either<kIsFloat<T>, f64, Either<kBytes == 8, i64, i32>>>;

template <typename To, typename From>
DEVICE To BitCast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both = {value};
  return both.to;
}

template <typename T>
DEVICE T Lesser(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
DEVICE bool IsNan(T x) {
  return x != x;
}

template <typename T>
DEVICE T Highest() {
  if constexpr (kIsFloat<T>) {
    return T(BitCast<f32>(0x7f800000U));
  } else {
    return T(~0ULL >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <typename T>
DEVICE T Lowest() {
  if constexpr (kIsFloat<T>) {
    return -Highest<T>();
  } else {
    return T(~Highest<T>());
  }
}

// As ir::Convert: integers wrap, and floats saturate to integers, with NaN as 0.
template <typename To, typename From>
DEVICE To Convert(From x) {
  if constexpr (kIsSame<To, From>) {
    return x;
  } else if constexpr (kIsHalf<From>) {
    return Convert<To>(x.Widen());
  } else if constexpr (kIsHalf<To>) {
    return To::Round(To::Narrow(x));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    const bool low = x <= From(Lowest<To>());
    const bool high = x >= From(Highest<To>());
    const To inside = To(low || high || IsNan(x) ? From(0) : x);
    return low ? Lowest<To>() : high ? Highest<To>() : inside;
  } else {
    return To(x);
  }
}

template <typename T>
DEVICE boolean ToBoolean(T x) {
  return Convert<Either<kIsHalf<T>, f32, T>>(x) != 0;
}
