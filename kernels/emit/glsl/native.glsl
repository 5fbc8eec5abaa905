// The ops that the device's own instructions get right, for a type T of number.

T Add(T x, T y) { return x + y; }
T Subtract(T x, T y) { return x - y; }
T Multiply(T x, T y) { return x * y; }

u32 Equal(T x, T y) { return u32(x == y); }
u32 Less(T x, T y) { return u32(x < y); }
u32 LessEqual(T x, T y) { return u32(x <= y); }
