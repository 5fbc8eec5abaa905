// The ops of ir/scalar.h that take a few instructions.

template <typename T>
DEVICE T Real(ComplexOf<T> x) {
  return x.real;
}

template <typename T>
DEVICE T Imag(ComplexOf<T> x) {
  return x.imag;
}

template <typename T>
DEVICE ComplexOf<T> Complex(T real, T imag) {
  return {real, imag};
}

template <typename T>
DEVICE T Negate(T x) {
  return T(-Wrapping<T>(x));
}

template <typename T>
DEVICE T Abs(T x) {
  return kIsSigned<T> && x <= 0 ? Negate(x) : x;
}
DEVICE f32 Abs(f32 x) { return fabsf(x); }
DEVICE f64 Abs(f64 x) { return fabs(x); }

template <typename T>
DEVICE T Not(T x) {
  return T(~x);
}
DEVICE boolean LogicalNot(boolean x) { return x ^ 1; }

DEVICE f32 Floor(f32 x) { return floorf(x); }
DEVICE f64 Floor(f64 x) { return floor(x); }
DEVICE f32 Ceil(f32 x) { return ceilf(x); }
DEVICE f64 Ceil(f64 x) { return ceil(x); }
DEVICE f32 Trunc(f32 x) { return truncf(x); }
DEVICE f64 Trunc(f64 x) { return trunc(x); }
DEVICE f32 Round(f32 x) { return rintf(x); }
DEVICE f64 Round(f64 x) { return rint(x); }

template <typename T>
DEVICE T Add(T a, T b) {
  return T(Wrapping<T>(a) + Wrapping<T>(b));
}

template <typename T>
DEVICE T Subtract(T a, T b) {
  return T(Wrapping<T>(a) - Wrapping<T>(b));
}

template <typename T>
DEVICE T Multiply(T a, T b) {
  return T(Wrapping<T>(a) * Wrapping<T>(b));
}

template <typename T>
DEVICE T Divide(T a, T b) {
  return a / b;
}

template <typename T>
DEVICE T Maximum(T a, T b) {
  return a > b || IsNan(a) ? a : b;
}

template <typename T>
DEVICE T Minimum(T a, T b) {
  return a < b || IsNan(a) ? a : b;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
// One instruction in place of three.
DEVICE f32 Maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

DEVICE f32 Minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <typename T>
DEVICE T And(T a, T b) {
  return a & b;
}

template <typename T>
DEVICE T Or(T a, T b) {
  return a | b;
}

template <typename T>
DEVICE T Xor(T a, T b) {
  return a ^ b;
}

template <typename T>
DEVICE bool ShiftsAllOut(T count) {
  return Unsigned<sizeof(T)>(count) >= 8 * sizeof(T);
}

template <typename T>
DEVICE T ShiftLeft(T a, T b) {
  return ShiftsAllOut(b) ? T(0) : T(Wrapping<T>(a) << b);
}

template <typename T>
DEVICE T ShiftRight(T a, T b) {
  return !ShiftsAllOut(b) ? T(a >> b) : kIsSigned<T> ? T(a >> (8 * sizeof(T) - 1)) : T(0);
}

template <typename T>
DEVICE boolean Equal(T a, T b) {
  return a == b;
}

template <typename T>
DEVICE boolean NotEqual(T a, T b) {
  return a != b;
}

template <typename T>
DEVICE boolean Less(T a, T b) {
  return a < b;
}

template <typename T>
DEVICE boolean LessEqual(T a, T b) {
  return a <= b;
}

template <typename T>
DEVICE T Select(boolean condition, T a, T b) {
  return condition ? a : b;
}
