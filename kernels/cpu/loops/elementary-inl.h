// float32 exp, tanh and erf. They are written once, so that the interpreter's loops and native code
// give the same bits. Include it inside a namespace that has the type Floats with its arithmetic
// operators, and these:
//   Splat, Abs, CopySign, MulAdd, NegMulAdd
//   AtMost(x, limit), AtLeast(x, limit)   which keep a NaN in x
//   IfAbove(x, limit, yes, no)
//   PowerOfTwo(exponent)                  moves the low bits into the exponent's place
//   TimesPowerOfTwo(x, n)                 for a whole n up to 190 in size, with one rounding

// Added to a number, it rounds that to a whole n, and leaves n + 127 in the low bits.
inline constexpr float kExponentShift = 0x1.8p23F + 127;

// e^x = 2^whole * (1 + fraction), for |x| up to about 100.
struct Exponential {
  Floats whole;
  Floats exponent;
  Floats fraction;
};

// The coefficients start with the highest power's.
template <typename... Rest>
HWY_INLINE Floats Polynomial(const Floats& x, float first, Rest... rest) {
  Floats sum = Splat(first);
  ((sum = MulAdd(sum, x, Splat(rest))), ...);
  return sum;
}

HWY_INLINE Exponential SplitExponential(const Floats& x) {
  const Floats exponent = MulAdd(x, Splat(std::numbers::log2e_v<float>), Splat(kExponentShift));
  const Floats whole = exponent - Splat(kExponentShift);
  // ln 2 in two parts, the first so short that its product is exact.
  const Floats r =
      NegMulAdd(whole, Splat(0x1.0bfbe8p-15F), NegMulAdd(whole, Splat(0x1.62ep-1F), x));
  // A minimax fit of (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2.
  const Floats p =
      Polynomial(r, 0x1.6bebf2p-10F, 0x1.1227f6p-7F, 0x1.555674p-5F, 0x1.5554bp-3F, 0x1.fffffep-2F);
  return {whole, exponent, MulAdd(r * r, p, r)};
}

// For a result in the normal range, where it gives the bits that AnyExp does.
HWY_INLINE Floats ModestExp(const Floats& x) {
  const Exponential e = SplitExponential(x);
  const Floats scale = PowerOfTwo(e.exponent);
  return MulAdd(e.fraction, scale, scale);
}

HWY_INLINE Floats AnyExp(const Floats& x) {
  // Past these the result is 0 or infinity anyway.
  const Exponential e = SplitExponential(AtLeast(AtMost(x, 89), -104));
  return TimesPowerOfTwo(e.fraction + Splat(1), e.whole);
}

// t / (t + 2) with t = e^2|x| - 1, which loses nothing near 0.
HWY_INLINE Floats Tanh(const Floats& x) {
  const Floats size = AtMost(Abs(x), 10);
  const Exponential e = SplitExponential(size + size);
  const Floats scale = PowerOfTwo(e.exponent);
  const Floats t = MulAdd(e.fraction, scale, scale - Splat(1));
  return CopySign(t / (t + Splat(2)), x);
}

// By minimax fits of erf(x) / x - 1 below 1, and of log(1 - erf(x)) up to 4, where erf rounds to 1.
HWY_INLINE Floats Erf(const Floats& x) {
  const Floats size = AtMost(Abs(x), 4);
  const Floats excess = Polynomial(size * size, -0x1.273f06p-11F, 0x1.4246a4p-8F, -0x1.b5a354p-6F,
                                   0x1.ce0942p-4F, -0x1.812674p-2F, 0x1.06eba2p-3F);
  const Floats tail = ModestExp(Polynomial(size, -0x1.2f532ep-10F, 0x1.e5fabep-7F, -0x1.6bb68p-4F,
                                           -0x1.4ef908p-1F, -0x1.1e1c44p+0F, -0x1.576342p-9F));
  return CopySign(IfAbove(size, 1, Splat(1) - tail, MulAdd(excess, size, size)), x);
}
