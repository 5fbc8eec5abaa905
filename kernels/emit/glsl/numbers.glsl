// The ops that read the same for every type T of number.

T Add(T x, T y) { return x + y; }
T Subtract(T x, T y) { return x - y; }
T Multiply(T x, T y) { return x * y; }

T Maximum(T x, T y) { return x > y || IsNan(x) ? x : y; }
T Minimum(T x, T y) { return x < y || IsNan(x) ? x : y; }

u32 Equal(T x, T y) { return u32(x == y); }
u32 NotEqual(T x, T y) { return u32(!(x == y)); }
u32 Less(T x, T y) { return u32(x < y); }
u32 LessEqual(T x, T y) { return u32(x <= y); }

u32 To_bool(T x) { return NotEqual(x, T(0)); }
u32 To_float16(T x) { return Round_float16(Narrow(x)); }
u32 To_bfloat16(T x) { return Round_bfloat16(Narrow(x)); }
f32 To_float32(T x) { return f32(x); }
f64 To_float64(T x) { return f64(x); }

void Unpack(uvec2 bits, out T x) { x = As(bits); }
