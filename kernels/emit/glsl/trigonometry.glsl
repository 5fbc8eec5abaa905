// The circular functions of float32, in the manner of exponentials.glsl.

const vec2 kHalfPi = vec2(1.57079637, -4.371139e-8);

// 96 bits of 2 / pi, from the first that is asked for, with 32 zeros in front. An array that is
// indexed at run time would be copied to memory at each call.
uvec3 QuarterBits(int first) {
  const uvec4 head = uvec4(0, 0xa2f9836eU, 0x4e441529U, 0xfc2757d1U);
  const uvec4 tail = uvec4(0xf534ddc0U, 0xdb629599U, 0x3c439041U, 0xfe5163abU);
  uvec4 words = head;
  UNROLL for (int i = 0; i < 4; ++i) {
    words = mix(words, uvec4(words.yzw, tail[i]), bvec4(first >> 5 > i));
  }
  return words.xyz << (first & 31) | words.yzw >> 1 >> 31 - (first & 31);
}

// The sine and the cosine of what is left of |x| past its nearest quarter turn, which is
// `quarters` modulo 4. Payne and Hanek's method serves every size: only 96 bits of 2 / pi matter.
vec2 SinAndCos(f32 x, out u32 quarters) {
  const uvec3 bits = QuarterBits(max(int(Size(x) >> 23), 126) - 120);
  const u64 mantissa = Size(x) & 0x7fffff | 0x800000;
  // With 62 bits after the point.
  const u64 turns = (mantissa * bits.x << 32) + mantissa * bits.y + (mantissa * bits.z >> 32);
  const i64 fraction = i64(turns << 2);
  const int shift = 63 - TopBit(Size(fraction) | 1);
  const u32 radians = HighProduct(u32(Size(fraction) << shift >> 32), 0xc90fdaa2U);
  const f32 unit = fraction < 0 ? -TwoTo(-31 - shift) : TwoTo(-31 - shift);
  const vec2 rest = PairSum(f32(radians & ~0xffU), f32(radians & 0xff)) * unit;

  const bool near = Abs(x) < 0.785;
  quarters = near ? 0 : u32(turns + (1UL << 61) >> 62);
  const f32 r = near ? Abs(x) : rest.x;
  const f32 error = near ? 0.0 : rest.y;
  const f32 z = r * r;
  const f32 odd = -1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z * (1.0 / 362880)));
  const f32 even = 1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320 + z * (-1.0 / 3628800)));
  const vec2 both = vec2(IsTiny(r) ? r : r + (error + r * z * odd), 1 - (0.5 * z + (r * error - z * z * even)));
  return IsFinite(x) ? both : vec2(NanLike(x));
}

f32 SinAtQuarter(vec2 both, u32 quarters) {
  const f32 size = (quarters & 1) != 0 ? both.y : both.x;
  return (quarters & 2) != 0 ? Negate(size) : size;
}

f32 Sin(f32 x) {
  u32 quarters;
  const vec2 both = SinAndCos(x, quarters);
  return SinAtQuarter(both, quarters + (IsNegative(x) ? 2 : 0));
}

f32 Cos(f32 x) {
  u32 quarters;
  const vec2 both = SinAndCos(x, quarters);
  return SinAtQuarter(both, quarters + 1);
}

f32 Tan(f32 x) {
  u32 quarters;
  const vec2 both = SinAndCos(x, quarters);
  return Divide(SinAtQuarter(both, quarters + (IsNegative(x) ? 2 : 0)),
                SinAtQuarter(both, quarters + 1));
}

f32 Atan2(f32 y, f32 x) {
  if (IsNan(x) || IsNan(y)) return NanLike(x);
  const bool steep = Size(y) > Size(x);
  const f32 ratio = Abs(Divide(steep ? x : y, steep ? y : x));
  const f32 t = Size(x) == Size(y) ? f32(Size(x) != 0) : ratio;
  const f32 z = t * t;
  const f32 high_terms = 0.05822075 + z * (-0.031442773 + z * (0.011057849 + z * -0.001825803));
  const f32 middle_terms = -0.14265175 + z * (0.1095725 + z * (-0.084185906 + z * high_terms));
  if (IsTiny(t) && !steep && !IsNegative(x)) return CopySign(t, y);
  const f32 angle = t + t * z * (-0.33333302 + z * (0.19998631 + z * middle_terms));
  const vec2 base = kHalfPi * (steep ? 1 : IsNegative(x) ? 2 : 0);
  return CopySign(base.x + (base.y + (steep != IsNegative(x) ? -angle : angle)), y);
}

f32 Atan(f32 x) { return Atan2(x, 1.0); }

// asin(|x|) up to a half. Past that, half of acos(|x|).
f32 Arc(f32 x) {
  const bool far = Abs(x) > 0.5;
  const f32 z = far ? 0.5 - 0.5 * Abs(x) : x * x;
  const f32 s = far ? Sqrt(z) : Abs(x);
  const f32 high_terms = 0.04547591 + z * (0.024152815 + z * 0.042210512);
  return IsTiny(s) ? s : s + s * z * (0.16666754 + z * (0.07495253 + z * high_terms));
}

f32 Asin(f32 x) {
  const f32 arc = Arc(x);
  return CopySign(Abs(x) > 0.5 ? kHalfPi.x - 2 * arc + kHalfPi.y : arc, x);
}

f32 Acos(f32 x) {
  const f32 arc = Arc(x);
  if (x > 0.5) return 2 * arc;
  return x < -0.5 ? 2 * (kHalfPi.x + (kHalfPi.y - arc)) : kHalfPi.x + (kHalfPi.y - CopySign(arc, x));
}
