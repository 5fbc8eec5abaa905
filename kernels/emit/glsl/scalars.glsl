// The ops of ir/scalar.h that are written for one type, or for none.

#define Select(condition, x, y) (condition != 0 ? x : y)
#define Real(z) z.x
#define Imag(z) z.y
c64 Complex(f32 real, f32 imag) { return c64(real, imag); }
c128 Complex(f64 real, f64 imag) { return c128(real, imag); }

u32 LogicalNot(u32 x) { return x ^ 1; }

// 2^-149, the least float32.
#define kLeastFloat32 packDouble2x32(uvec2(0, 1023 - 149 << 20))

f64 To_float64(f32 x) {
  const u32 size = floatBitsToUint(x) & 0x7fffffff;
  if (!kFlushesFloat32 || size == 0 || size >= 1 << 23) return f64(x);
  return f64(size == floatBitsToUint(x) ? i32(size) : -i32(size)) * kLeastFloat32;
}

// Or GLSL would go by way of a double, which not every device has.
f32 To_float32(f32 x) { return x; }

f32 To_float32(f64 x) {
  if (!kFlushesFloat32 || !(abs(x) < (1 << 23) * kLeastFloat32)) return f32(x);
  // The sum rounds to a whole number of the least, and has that in its low word.
  const u32 size = Bits(abs(x) + f64(1L << 52) * kLeastFloat32).x;
  return uintBitsToFloat(size | Bits(x).y & 0x80000000U);
}

// The 16-bit floats, as in ir/half.h.
u32 Round_float16(f32 x) {
  const u32 size = floatBitsToUint(x) & 0x7fffffff;
  // Adding 0.5 leaves a subnormal's bits, rounded, at the bottom of the mantissa.
  const u32 subnormal = floatBitsToUint(uintBitsToFloat(size) + 0.5) & 0x7ff;
  const u32 normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const u32 bits = size < 113U << 23 ? subnormal : size < 143U << 23 ? normal : 0x7c00;
  return size > 0x7f800000 ? 0x7fff : bits | floatBitsToUint(x) >> 16 & 0x8000;
}

f32 Widen_float16(u32 bits) {
  const u32 size = bits & 0x7fff;
  const u32 normal = (size << 13) + (size >= 0x7c00 ? 224U << 23 : 112U << 23);
  const u32 subnormal = floatBitsToUint(f32(size) * (1.0 / (1 << 24)));
  return uintBitsToFloat((size < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

u32 Round_bfloat16(f32 x) {
  const u32 word = floatBitsToUint(x);
  return (word & 0x7fffffff) > 0x7f800000 ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
}

f32 Widen_bfloat16(u32 bits) { return uintBitsToFloat(bits << 16); }

// These round to odd, so that a second rounding, to 16 bits, gives what one would have.
f32 Narrow(f32 x) { return x; }

f32 Narrow(f64 x) {
  const f32 nearest = To_float32(x);
  const u32 overshot = u32(abs(To_float64(nearest)) > abs(x));
  return uintBitsToFloat(floatBitsToUint(nearest) - overshot | u32(To_float64(nearest) != x));
}

f32 Narrow(u64 size, bool negative) {
  const int lost = max(TopBit(size) - 23, 0);
  const u32 kept = u32(size >> lost) | u32(size >> lost << lost != size);
  return f32(kept) * uintBitsToFloat(u32(127 + lost) << 23 | u32(negative) << 31);
}

// The first 64 bits of Philox4x32-10.
u64 Philox(u64 key, u64 counter) {
  uvec4 c = uvec4(Bits(counter), 0, 0);
  UNROLL for (u32 turn = 0; turn < 10; ++turn) {
    const uvec2 keys = Bits(key) + turn * uvec2(0x9e3779b9U, 0xbb67ae85U);
    c = uvec4(HighProduct(c.z, 0xcd9e8d57U) ^ c.y ^ keys.x, c.z * 0xcd9e8d57U,
              HighProduct(c.x, 0xd2511f53U) ^ c.w ^ keys.y, c.x * 0xd2511f53U);
  }
  return As_uint64(c.xy);
}
