// The ops that follow from the others, for any type T of number.

T Maximum(T x, T y) { return Less(y, x) != 0 || IsNan(x) ? x : y; }
T Minimum(T x, T y) { return Less(x, y) != 0 || IsNan(x) ? x : y; }
u32 NotEqual(T x, T y) { return Equal(x, y) ^ 1; }

u32 To_bool(T x) { return u32(Size(x) != 0); }
u32 To_float16(T x) { return Round_float16(Narrow(x)); }
u32 To_bfloat16(T x) { return Round_bfloat16(Narrow(x)); }

void Unpack(uvec2 bits, out T x) { x = As(bits); }
