// The exact ops on floats T of kBits, with kFraction bits after the point. U and S are the
// integers of that size.
//
// Vulkan rounds sums and products correctly, but lets a quotient or a root be several ulp off. The
// device's own is therefore only an estimate here, which a remainder in integers puts right.

#define kSign (U(1) << kBits - 1)
#define kOne (U(1) << kFraction)
#define kBias ((1 << kBits - kFraction - 2) - 1)
#define kInfinity (U(2 * kBias + 1) << kFraction)

T Add(T x, T y);
T Subtract(T x, T y);

U Word(T x) { return AsWord(Bits(x)); }
T FromWord(U word) { return As(Bits(word)); }
U Size(T x) { return Word(x) & ~kSign; }
bool IsNan(T x) { return Size(x) > kInfinity; }
bool IsFinite(T x) { return Size(x) < kInfinity; }
bool IsNegative(T x) { return Word(x) >= kSign; }
// Neither zero, nor infinite, nor NaN.
bool IsOrdinary(T x) { return Size(x) - 1 < kInfinity - 1; }
void Greatest(out T x) { x = FromWord(kInfinity); }
void Least(out T x) { x = FromWord(kInfinity | kSign); }
T NanLike(T x) { return FromWord(kInfinity | kOne >> 1); }

T CopySign(T size, T sign) { return FromWord(Size(size) | Word(sign) & kSign); }
T Negate(T x) { return FromWord(Word(x) ^ kSign); }
T Abs(T x) { return FromWord(Size(x)); }

// From this size on, every float is whole.
bool HasFraction(T x) { return Size(x) < U(kBias + kFraction) << kFraction; }
T Floor(T x) {
  if (Word(x) - kSign - 1 < kOne) return T(-1);  // The device might take it for -0.
  // Not by CopySign, which lavapipe gets wrong here with LLVM 19 and AVX-512.
  return HasFraction(x) && Size(x) != 0 ? floor(x) : x;
}
T Ceil(T x) { return Negate(Floor(Negate(x))); }
T Trunc(T x) { return CopySign(Floor(Abs(x)), x); }
T Round(T x) { return HasFraction(x) ? CopySign(Abs(x) + T(kOne) - T(kOne), x) : x; }

// Of an ordinary number: a mantissa whose top bit is kOne, and a biased exponent, which a
// subnormal takes below 1.
U Split(T x, out int exponent) {
  const int shift = max(kFraction - TopBit(Size(x)), 0);
  exponent = max(int(Size(x) >> kFraction), 1) - shift;
  return Size(x) << shift & kOne - 1 | kOne;
}

// The reverse, from a mantissa with two more bits, the last of which stands for all that follow.
T Join(U mantissa, int exponent) {
  const int lost = 2 + clamp(1 - exponent, 0, kFraction + 3);
  const U rounded = mantissa + (U(1) << lost - 1) - 1 + (mantissa >> lost & 1) >> lost;
  const U word = (U(max(exponent, 1) - 1) << kFraction) + rounded;
  return FromWord(exponent > 2 * kBias ? kInfinity : word);
}

// Vulkan promises a float64 estimate no more bits than a float32 one. Each step doubles them.
#define kNewtonSteps (kBits == 64 ? 2 : 0)

T Divide(T x, T y) {
  int top, bottom;
  U dividend = Split(x, top);
  const U divisor = Split(y, bottom);
  const int shift = int(dividend < divisor);
  dividend <<= shift;

  T inverse = T(1) / T(divisor);
  UNROLL for (int i = 0; i < kNewtonSteps; ++i) inverse += inverse * (T(1) - T(divisor) * inverse);
  U quotient = U(T(dividend) * inverse * T(2 * kOne));
  quotient += U(S(floor(T(S((dividend << kFraction + 1) - quotient * divisor)) * inverse)));
  const S rest = S((dividend << kFraction + 1) - quotient * divisor);
  quotient += U(rest >= S(divisor)) - U(rest < 0);
  const bool inexact = rest != 0 && Size(rest) != divisor;

  T size = Join(quotient << 1 | U(inexact), top - bottom - shift + kBias);
  if (Size(x) == 0 || Size(y) == kInfinity) size = T(0);
  if (Size(y) == 0 || Size(x) == kInfinity) size = FromWord(kInfinity);
  if (IsNan(x) || IsNan(y) || (!IsOrdinary(x) && Size(x) == Size(y))) size = NanLike(x);
  return FromWord(Word(size) | (Word(x) ^ Word(y)) & kSign);
}

T Sqrt(T x) {
  int exponent;
  U mantissa = Split(x, exponent);
  mantissa <<= exponent - kBias & 1;

  const T scaled = T(mantissa) * (T(1) / T(kOne));
  T inverse = inversesqrt(scaled);
  UNROLL for (int i = 0; i < kNewtonSteps; ++i) {
    inverse += T(0.5) * inverse * (T(1) - scaled * inverse * inverse);
  }
  const U square = mantissa << kFraction + 2;
  U root = U(scaled * inverse * T(2 * kOne));
  root += U(S(floor(T(S(square - root * root)) * inverse * (T(0.25) / T(kOne)))));
  const S rest = S(square - root * root);
  root += U(rest > S(2 * root)) - U(rest < 0);

  const T result = Join(root << 1 | U(root * root != square), (exponent - kBias >> 1) + kBias);
  return IsNegative(x) && Size(x) != 0 ? NanLike(x) : IsOrdinary(x) ? result : x;
}

// C's fmod, by long division.
T Fmod(T x, T y) {
  if (!IsFinite(x) || IsNan(y) || Size(y) == 0) return NanLike(x);
  if (Size(x) < Size(y)) return x;
  int top, bottom;
  u64 rest = Split(x, top);
  const u64 divisor = Split(y, bottom);
  ROLLED do {
    const int bits = min(top - bottom, 63 - kFraction);
    rest = (rest << bits) % divisor;
    top -= bits;
  } while (top > bottom);
  const int shift = kFraction - TopBit(U(rest));
  return CopySign(rest == 0 ? T(0) : Join(U(rest) << shift + 2, bottom - shift), x);
}

// Python's rule, which keeps x = quotient * y + remainder even where x / y rounds to an integer.
bool Crosses(T truncated, T y) { return Size(truncated) != 0 && IsNegative(truncated) != IsNegative(y); }

T Remainder(T x, T y) {
  const T truncated = Fmod(x, y);
  return Size(truncated) == 0 ? CopySign(T(0), y) : Crosses(truncated, y) ? Add(truncated, y) : truncated;
}

T FloorDivide(T x, T y) {
  const T truncated = Size(y) == 0 ? T(0) : Fmod(x, y);
  const T near_whole = Divide(Subtract(x, truncated), y) - T(Crosses(truncated, y));
  const T whole = Floor(near_whole);
  if (near_whole == 0) return FromWord((Word(x) ^ Word(y)) & kSign);
  return near_whole - whole > T(0.5) ? whole + 1 : whole;
}

// Casts saturate, with NaN as 0.
#define SATURATE(To, least, greatest)                                       \
  const bool low = x <= T(least);                                           \
  const bool high = x >= T(greatest);                                       \
  const To inside = To(low || high || IsNan(x) ? T(0) : x);                 \
  return low ? least : high ? greatest : inside;

i32 To_int8(T x) { SATURATE(i32, -0x80, 0x7f) }
i32 To_int16(T x) { SATURATE(i32, -0x8000, 0x7fff) }
i32 To_int32(T x) { SATURATE(i32, -0x7fffffff - 1, 0x7fffffff) }
i64 To_int64(T x) { SATURATE(i64, -0x7fffffffffffffffL - 1, 0x7fffffffffffffffL) }
u32 To_uint8(T x) { SATURATE(u32, 0U, 0xffU) }
u32 To_uint16(T x) { SATURATE(u32, 0U, 0xffffU) }
u32 To_uint32(T x) { SATURATE(u32, 0U, 0xffffffffU) }
u64 To_uint64(T x) { SATURATE(u64, 0UL, 0xffffffffffffffffUL) }

// It rises as the numbers do. The zeros are equal, and so are all NaNs, which come last.
U Order(T x) { return IsNan(x) ? ~U(0) : IsNegative(x) ? kSign - Size(x) : kSign + Size(x); }
