// Exponentials and logarithms of float32. Vulkan's own may be off by far more than 4 ulp, and know
// no special cases. These take only correctly rounded steps, so every device gets the same bits.
// A polynomial with no factorials is a minimax fit.

#define kEndless uintBitsToFloat(0x7f800000)
// A small whole number times the first part is exact.
const vec2 kLn2 = vec2(0.693145751953125, 1.4286068e-6);
const vec2 kLog10Of2 = vec2(0.301025390625, 4.605039e-6);
const f32 kLog2OfE = 1.44269504;

// A pair is a number and the error of rounding it.
vec2 PairSum(f32 x, f32 y) {
  const f32 sum = x + y;
  const f32 part = sum - x;
  return vec2(sum, (x - (sum - part)) + (y - part));
}

// Vulkan does not promise that an fma is fused, so this multiplies halves.
vec2 PairProduct(f32 x, f32 y) {
  const vec2 high = uintBitsToFloat(floatBitsToUint(vec2(x, y)) & 0xfffff000U);
  const vec2 low = vec2(x, y) - high;
  const f32 product = x * y;
  return vec2(product, high.x * high.y - product + high.x * low.y + low.x * high.y + low.x * low.y);
}

vec2 PairProduct(vec2 x, vec2 y) {
  return PairProduct(x.x, y.x) + vec2(0, x.x * y.y + x.y * y.x);
}

// For n from -126 to 127.
f32 TwoTo(int n) { return uintBitsToFloat(u32(n + 127) << 23); }
// In two steps, so that only the second can overflow or round.
f32 Scale(f32 x, int n) { return Multiply(x * TwoTo(n >> 1), TwoTo(n - (n >> 1))); }

// Near 0 most of these functions are x itself. That keeps its sign, and keeps a subnormal x from a
// device that would flush it.
bool IsTiny(f32 x) { return Abs(x) < 1e-20; }

// exp(x + error) is 2^n times the sum of 1 and the two results, of which the second is small.
vec2 ExpParts(f32 x, f32 error, out int n) {
  const bool inside = x > -110 && x < 95;
  const f32 bounded = inside ? x : x > 0 ? 95.0 : -110.0;
  const f32 whole = floor(bounded * kLog2OfE + 0.5);
  n = int(whole);
  const f32 head = bounded - whole * kLn2.x;
  const f32 tail = (inside ? error : 0.0) - whole * kLn2.y;
  const f32 r = head + tail;
  const f32 high_terms = 1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040));
  return vec2(head, tail + r * r * (0.5 + r * (1.0 / 6 + r * (1.0 / 24 + r * high_terms))));
}

// exp(x + error) * 2^shift, for an x that is not NaN.
f32 ScaledExp(f32 x, f32 error, int shift) {
  int n;
  const vec2 parts = ExpParts(x, error, n);
  const f32 sum = 1 + parts.x;
  return Scale(sum + (1 - sum + parts.x + parts.y), n + shift);
}

f32 Exp(f32 x) { return IsNan(x) ? x : ScaledExp(x, 0.0, 0); }

f32 Expm1(f32 x) {
  int n;
  const vec2 parts = ExpParts(max(x, -20.0), 0.0, n);
  const f32 result = Scale(1 - TwoTo(-min(n, 64)) + parts.x + parts.y, n);
  return IsNan(x) || IsTiny(x) ? x : result;
}

f32 Cosh(f32 x) {
  const f32 rising = ScaledExp(Abs(x), 0.0, -1);
  return IsNan(x) ? x : rising + Divide(0.25, rising);
}

f32 Sinh(f32 x) {
  const f32 z = x * x;
  const f32 near = IsTiny(x) ? x : x + x * z * (1.0 / 6 + z * (1.0 / 120 + z * (1.0 / 5040 + z * (1.0 / 362880))));
  const f32 rising = ScaledExp(Abs(x), 0.0, -1);
  return z >= 0.8 ? CopySign(rising - Divide(0.25, rising), x) : near;
}

f32 Tanh(f32 x) {
  const f32 z = x * x;
  const f32 high_terms = -0.053856857 + z * (0.02108837 + z * -0.006295775);
  const f32 near = IsTiny(x) ? x : x + x * z * (-0.3333332 + z * (0.13332637 + z * high_terms));
  const f32 far = 1 - Divide(2.0, ScaledExp(2 * Abs(x), 0.0, 0) + 1);
  return CopySign(z >= 0.3025 ? far : near, x);
}

f32 Erf(f32 x) {
  const f32 z = x * x;
  const f32 high_terms = -0.026855126 + z * (0.005190734 + z * (-8.0307614e-4 + z * 7.920368e-5));
  const f32 near = x + x * (0.12837917 + z * (-0.3761263 + z * (0.11283618 + z * high_terms)));
  const f32 t = min(Abs(x) - 1, 3.0);
  const f32 cubic = -0.041306872 + t * (0.009569946 + t * (-0.0016041145 + t * 1.333537e-4));
  const f32 log_of_rest = -1.8496056 + t * (-2.638963 + t * (-0.84316605 + t * cubic));
  if (IsTiny(x)) return Multiply(x, 1.12837917);
  return z >= 1 ? CopySign(1 - ScaledExp(log_of_rest, 0.0, 0), x) : near;
}

// A positive x is 2^n * (1 + the result), and that sum lies within a factor of sqrt(2) of 1.
f32 LogArgument(f32 x, out f32 n) {
  int exponent;
  const u32 mantissa = Split(x, exponent);
  const int halves = int(mantissa > 0xb504f3);
  n = f32(exponent - 127 + halves);
  return f32(mantissa) * TwoTo(-23 - halves) - 1;
}

// log(1 + f) - f.
f32 LogTail(f32 f) {
  const f32 high_terms = 0.14181037 + f * (-0.13128771 + f * (0.12882316 + f * -0.078599334));
  const f32 cubic =
      0.33333316 + f * (-0.2500081 + f * (0.20002298 + f * (-0.16624548 + f * high_terms)));
  return f * f * (f * cubic - 0.5);
}

f32 LogOr(f32 x, f32 ordinary) {
  return Size(x) == 0 ? -kEndless : IsNegative(x) ? NanLike(x) : IsFinite(x) ? ordinary : x;
}

// log(x) + small.
f32 LogPlus(f32 x, f32 small) {
  f32 n;
  const f32 f = LogArgument(x, n);
  return LogOr(x, n * kLn2.x + (f + (LogTail(f) + (n * kLn2.y + small))));
}

f32 Log(f32 x) { return LogPlus(x, 0.0); }

f32 Log2(f32 x) {
  f32 n;
  const f32 f = LogArgument(x, n);
  return LogOr(x, n + (f + (f * 0.44269504 + LogTail(f) * kLog2OfE)));
}

f32 Log10(f32 x) {
  f32 n;
  const f32 f = LogArgument(x, n);
  const vec2 ln = PairSum(f, LogTail(f));
  const vec2 rest = PairProduct(ln, vec2(0.434294492, -1.01030500e-8));
  const vec2 sum = PairSum(n * kLog10Of2.x, rest.x);
  return LogOr(x, sum.x + (sum.y + rest.y + n * kLog10Of2.y));
}

f32 Log1p(f32 x) {
  const vec2 sum = PairSum(1.0, x);
  return IsTiny(x) ? x : LogPlus(sum.x, Divide(sum.y, sum.x));
}

// Past this the 1 beside a square is lost, and further on the square overflows.
const f32 kLarge = 4096;

f32 Asinh(f32 x) {
  const f32 size = Abs(x);
  const f32 excess = IsTiny(x) ? size : size + Divide(size * size, 1 + Sqrt(1 + size * size));
  return CopySign(size > kLarge ? LogPlus(size, kLn2.x + kLn2.y) : Log1p(excess), x);
}

f32 Acosh(f32 x) {
  const f32 t = x - 1;
  if (t < 0) return NanLike(x);
  return x > kLarge ? LogPlus(x, kLn2.x + kLn2.y) : Log1p(t + Sqrt(2 * t + t * t));
}

f32 Atanh(f32 x) {
  const f32 size = Abs(x);
  if (IsTiny(x)) return x;
  return size > 1 ? NanLike(x) : CopySign(0.5 * Log1p(Divide(2 * size, 1 - size)), x);
}

// To about 34 bits, since a power multiplies its error by up to 100. log(1 + f) is twice the
// atanh of f / (2 + f).
vec2 PairLog(f32 x) {
  f32 n;
  const f32 f = LogArgument(x, n);
  const vec2 divisor = PairSum(2.0, f);
  const f32 inverse = Divide(1.0, divisor.x);
  const f32 head = f * inverse;
  const vec2 back = PairProduct(vec2(head, 0), divisor);
  const vec2 s = vec2(head, (f - back.x - back.y) * inverse);

  const vec2 square = PairProduct(s, s);
  const f32 z = square.x;
  const f32 high_terms = z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11 + z * (2.0 / 13)))));
  const vec2 tail = PairProduct(PairProduct(square, s), PairSum(2.0 / 3, high_terms - 1.9868216e-8));
  const vec2 of_f = PairSum(2 * s.x, tail.x);
  const vec2 sum = PairSum(n * kLn2.x, of_f.x);
  return PairSum(sum.x, sum.y + (of_f.y + (2 * s.y + tail.y + n * kLn2.y)));
}

f32 Power(f32 x, f32 y) {
  if (y == 2) return Multiply(x, x);
  if (Size(y) == 0 || x == 1) return 1.0;
  if (IsNan(x) || IsNan(y)) return NanLike(x);
  const bool whole = Equal(Floor(y), y) != 0;
  if (IsNegative(x) && IsOrdinary(x) && !whole) return NanLike(x);

  f32 size = x == -1 ? 1.0 : (Abs(x) > 1) != IsNegative(y) ? kEndless : 0.0;
  if (IsOrdinary(x) && IsFinite(y)) {
    const vec2 exponent = PairProduct(PairLog(Abs(x)), vec2(y, 0));
    size = ScaledExp(exponent.x, exponent.y, 0);
  }
  const bool odd = whole && !(2 * Floor(0.5 * y) == y);
  return odd ? CopySign(size, x) : size;
}

f32 Hypot(f32 x, f32 y) {
  if (Abs(x) == kEndless || Abs(y) == kEndless) return kEndless;
  const int n = clamp(int(max(Size(x), Size(y)) >> 23) - 127, -100, 100);
  const vec2 scaled = vec2(Multiply(x, TwoTo(-n)), Multiply(y, TwoTo(-n)));
  return Multiply(Sqrt(scaled.x * scaled.x + scaled.y * scaled.y), TwoTo(n));
}
