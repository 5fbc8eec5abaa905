// The ops on integers T of kBits, which may be kSigned. U is the unsigned one of that size. A
// narrower dtype wraps their results.

bool IsNan(T x) { return false; }
bool IsNegative(T x) { return kSigned && x < T(0); }
U Size(T x) { return IsNegative(x) ? U(0) - U(x) : U(x); }
void Greatest(out T x) { x = T(~U(0) >> int(kSigned)); }
void Least(out T x) { x = T(~(~U(0) >> int(kSigned))); }

T Negate(T x) { return T(U(0) - U(x)); }
T Abs(T x) { return T(Size(x)); }
T Not(T x) { return ~x; }
T And(T x, T y) { return x & y; }
T Or(T x, T y) { return x | y; }
T Xor(T x, T y) { return x ^ y; }

T ShiftLeft(T x, T count) { return U(count) < kBits ? x << (u32(count) & kBits - 1) : T(0); }

T ShiftRight(T x, T count) {
  return U(count) < kBits ? x >> (u32(count) & kBits - 1) : IsNegative(x) ? ~T(0) : T(0);
}

// GLSL leaves the division of negative numbers undefined.
T FloorDivide(T x, T y) {
  const U divisor = max(Size(y), U(1));
  const U quotient = Size(x) / divisor;
  if (IsNegative(x) == IsNegative(y)) return y == 0 ? T(0) : T(quotient);
  return y == 0 ? T(0) : Negate(T(quotient + U(quotient * divisor != Size(x))));
}

T Remainder(T x, T y) { return y == 0 ? T(0) : x - FloorDivide(x, y) * y; }

T Power(T base, T exponent) {
  if (IsNegative(exponent)) return Size(base) != 1 ? T(0) : (exponent & 1) != 0 ? base : T(1);
  T result = T(1);
  ROLLED for (; exponent != 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result *= base;
    base *= base;
  }
  return result;
}

i32 To_int8(T x) { return As_int8(Bits(x)); }
i32 To_int16(T x) { return As_int16(Bits(x)); }
i32 To_int32(T x) { return i32(x); }
// Not a plain conversion: Mesa 22 gets its comparison with a constant wrong.
i64 To_int64(T x) {
  return As_int64(uvec2(Bits(x).x, kBits == 32 && kSigned ? u32(i32(x) >> 31) : Bits(x).y));
}
u32 To_uint8(T x) { return As_uint8(Bits(x)); }
u32 To_uint16(T x) { return As_uint16(Bits(x)); }
u32 To_uint32(T x) { return u32(x); }
u64 To_uint64(T x) { return u64(To_int64(x)); }
f32 To_float32(T x) { return f32(x); }
f64 To_float64(T x) { return f64(x); }
f32 Narrow(T x) { return Narrow(u64(Size(x)), IsNegative(x)); }

// It rises as the numbers do.
U Order(T x) { return U(x) ^ U(kSigned) << kBits - 1; }
