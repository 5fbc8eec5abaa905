// In place of native.glsl, for floats whose subnormal numbers the device takes for zeros. Where one
// might come in or out, the op goes by way of integers.

// A tiny number, counted in the least subnormal ones, and back.
#define kUnits (U(kBias + kFraction - 1) << kFraction)
T InUnits(T x) { return Size(x) < kOne ? CopySign(T(Size(x)), x) : FromWord(Word(x) + kUnits); }
T FromUnits(T x) { return CopySign(FromWord(Abs(x) < T(kOne) ? U(Abs(x)) : Size(x) - kUnits), x); }
#undef kUnits

T Add(T x, T y) {
  // Beside anything larger, a subnormal number is rounded away.
  if (max(Size(x), Size(y)) >= U(kFraction + 4) << kFraction) return x + y;
  return FromUnits(InUnits(x) + InUnits(y));
}

T Subtract(T x, T y) { return Add(x, Negate(y)); }

T Multiply(T x, T y) {
  const T product = x * y;
  if (Size(product) - 2 * kOne < kInfinity - 2 * kOne || Size(x) == 0 || Size(y) == 0) return product;
  int left, right;
  const U high = Split(x, left) << kBits - 1 - kFraction;
  const U low = Split(y, right) << kBits - 1 - kFraction;
  const U top = HighProduct(high, low);
  const int lost = TopBit(top) - kFraction - 2;
  const bool inexact = top >> lost << lost != top || high * low != 0;
  const T size = Join(top >> lost | U(inexact), left + right - kBias + TopBit(top) - (kBits - 2));
  const U word = IsFinite(x) && IsFinite(y) ? Word(size) : max(Size(x), Size(y));
  return FromWord(word | (Word(x) ^ Word(y)) & kSign);
}

u32 Equal(T x, T y) { return u32(Order(x) == Order(y) && !IsNan(x)); }
u32 Less(T x, T y) { return u32(Order(x) < Order(y) && !IsNan(y)); }
u32 LessEqual(T x, T y) { return u32(Order(x) <= Order(y) && !IsNan(y)); }
