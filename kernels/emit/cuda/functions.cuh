// The ops of ir/scalar.h that take many instructions. A FUNCTION is inlined unless the program has
// so many that it would take long to compile.

FUNCTION f32 Sqrt(f32 x) { return sqrtf(x); }
FUNCTION f64 Sqrt(f64 x) { return sqrt(x); }

// CUDA documents these as within 3 ulp of the rounded result.
FUNCTION f32 Exp(f32 x) { return expf(x); }
FUNCTION f64 Exp(f64 x) { return exp(x); }
FUNCTION f32 Expm1(f32 x) { return expm1f(x); }
FUNCTION f64 Expm1(f64 x) { return expm1(x); }
FUNCTION f32 Log(f32 x) { return logf(x); }
FUNCTION f64 Log(f64 x) { return log(x); }
FUNCTION f32 Log1p(f32 x) { return log1pf(x); }
FUNCTION f64 Log1p(f64 x) { return log1p(x); }
FUNCTION f32 Log2(f32 x) { return log2f(x); }
FUNCTION f64 Log2(f64 x) { return log2(x); }
FUNCTION f32 Log10(f32 x) { return log10f(x); }
FUNCTION f64 Log10(f64 x) { return log10(x); }
FUNCTION f32 Sin(f32 x) { return sinf(x); }
FUNCTION f64 Sin(f64 x) { return sin(x); }
FUNCTION f32 Cos(f32 x) { return cosf(x); }
FUNCTION f64 Cos(f64 x) { return cos(x); }
FUNCTION f32 Sinh(f32 x) { return sinhf(x); }
FUNCTION f64 Sinh(f64 x) { return sinh(x); }
FUNCTION f32 Cosh(f32 x) { return coshf(x); }
FUNCTION f64 Cosh(f64 x) { return cosh(x); }
FUNCTION f32 Tanh(f32 x) { return tanhf(x); }
FUNCTION f64 Tanh(f64 x) { return tanh(x); }
FUNCTION f32 Asin(f32 x) { return asinf(x); }
FUNCTION f64 Asin(f64 x) { return asin(x); }
FUNCTION f32 Acos(f32 x) { return acosf(x); }
FUNCTION f64 Acos(f64 x) { return acos(x); }
FUNCTION f32 Atan(f32 x) { return atanf(x); }
FUNCTION f64 Atan(f64 x) { return atan(x); }
FUNCTION f32 Asinh(f32 x) { return asinhf(x); }
FUNCTION f64 Asinh(f64 x) { return asinh(x); }
FUNCTION f32 Atanh(f32 x) { return atanhf(x); }
FUNCTION f64 Atanh(f64 x) { return atanh(x); }
FUNCTION f32 Erf(f32 x) { return erff(x); }
FUNCTION f64 Erf(f64 x) { return erf(x); }
FUNCTION f32 Atan2(f32 a, f32 b) { return atan2f(a, b); }
FUNCTION f64 Atan2(f64 a, f64 b) { return atan2(a, b); }
FUNCTION f32 Hypot(f32 a, f32 b) { return hypotf(a, b); }
FUNCTION f64 Hypot(f64 a, f64 b) { return hypot(a, b); }
FUNCTION f64 Tan(f64 x) { return tan(x); }
FUNCTION f64 Acosh(f64 x) { return acosh(x); }
FUNCTION f64 Power(f64 a, f64 b) { return b == 2 ? a * a : pow(a, b); }

// tanf, acoshf and powf may be 4 ulp from the rounded result, and so more than 4 from the true one.
FUNCTION f32 Tan(f32 x) { return f32(tan(f64(x))); }
FUNCTION f32 Acosh(f32 x) { return f32(acosh(f64(x))); }
FUNCTION f32 Power(f32 a, f32 b) {
  return b == 2 ? a * a : b == 3 ? a * a * a : f32(pow(f64(a), f64(b)));
}

template <typename T>
FUNCTION T Power(T base, T exponent) {
  if constexpr (kIsSigned<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  Wrapping<T> result = 1;
  Wrapping<T> square = base;
  for (Unsigned<sizeof(T)> bits = exponent; bits != 0; bits >>= 1) {
    if (bits & 1) result *= square;
    square *= square;
  }
  return T(result);
}

DEVICE f32 Fmod(f32 a, f32 b) { return fmodf(a, b); }
DEVICE f64 Fmod(f64 a, f64 b) { return fmod(a, b); }
DEVICE f32 ZeroLike(f32 sign) { return copysignf(0.0F, sign); }
DEVICE f64 ZeroLike(f64 sign) { return copysign(0.0, sign); }

template <typename T>
struct Division {
  T quotient;
  T remainder;
};

// Python's rule, which keeps a = quotient * b + remainder even where a / b rounds to an integer.
template <typename T>
DEVICE Division<T> DivideDownward(T a, T b) {
  if constexpr (kIsFloat<T>) {
    const T truncated = Fmod(a, b);
    if (b == 0) return {a / b, truncated};
    const bool crosses = truncated != 0 && (truncated < 0) != (b < 0);
    const T near_whole = (a - truncated) / b - T(crosses);
    const T whole = Floor(near_whole);
    const T quotient = near_whole - whole > T(0.5) ? whole + 1 : whole;
    const T remainder = crosses ? truncated + b : truncated;
    return {near_whole == 0 ? ZeroLike(a / b) : quotient, truncated == 0 ? ZeroLike(b) : remainder};
  } else {
    if (b == 0) return {0, 0};
    if constexpr (kIsSigned<T>) {
      if (b == -1) return {Negate(a), 0};
      if (a % b != 0 && (a < 0) != (b < 0)) return {T(a / b - 1), T(a % b + b)};
    }
    return {T(a / b), T(a % b)};
  }
}

template <typename T>
FUNCTION T FloorDivide(T a, T b) {
  return DivideDownward(a, b).quotient;
}

template <typename T>
FUNCTION T Remainder(T a, T b) {
  return DivideDownward(a, b).remainder;
}

// The first 64 bits of Philox4x32-10.
FUNCTION u64 Philox(u64 key, u64 counter) {
  u32 c0 = u32(counter), c1 = u32(counter >> 32), c2 = 0, c3 = 0;
  UNROLL for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64(c0) * 0xd2511f53U;
    const u64 second = u64(c2) * 0xcd9e8d57U;
    c0 = u32(second >> 32) ^ c1 ^ (u32(key) + round * 0x9e3779b9U);
    c1 = u32(second);
    c2 = u32(first >> 32) ^ c3 ^ (u32(key >> 32) + round * 0xbb67ae85U);
    c3 = u32(first);
  }
  return c0 | u64(c1) << 32;
}
