// A kernel has no branches, so every element pays for every case. These formulas therefore select
// a function's argument, where they can, and not among several results.
#include "server/ops/elementwise/complex_math.h"

#include <cmath>
#include <numbers>

#include "server/ops/elementwise/real_math.h"

namespace tensord::ops::complex {
namespace {

using ops::Expm1;
using ops::Log1p;
using ops::Sin;
using std::numbers::ln2;

// Beside its square, 1 is lost in either precision; and that square is far from overflowing.
constexpr double kHuge = 0x1p32;

Parts TimesI(Parts z) { return {-z.im, z.re}; }
Parts OverI(Parts z) { return {z.im, -z.re}; }

// A library's cosine need not be even to the last bit, but f(conj(z)) must be conj(f(z)).
Value EvenCos(Value x) { return ops::Cos(Abs(x)); }

Value SignedZero(Value x) { return CopySign(Broadcast(Like(x, 0.0), x.shape()), x); }
Value HasInfinity(Parts z) { return IsInf(z.re) | IsInf(z.im); }

// A power of 2 whose square brings z clear of both overflow and the subnormal numbers.
Value SafeScale(Parts z) {
  return Select(Maximum(Abs(z.re), Abs(z.im)) < 1, kHuge, Like(z.re, 0.5));
}

// exp(x), as exp(rest) and two more factors: its product with a sine may fit where it does not.
class Exponential {
 public:
  explicit Exponential(Value x) : rest_(x), first_(Shed()), second_(Shed()) {}

  // Above 1 if it is not x itself.
  Value rest() const { return rest_; }
  Value is_split() const { return first_ > 1; }
  Value Scale(Value factor) const { return factor * first_ * second_; }

 private:
  Value Shed() {
    const double step = rest_.dtype() == DType::kFloat32 ? 87 : 708;
    const Value large = rest_ > step + 1;
    rest_ = Select(large, rest_ - step, rest_);
    return Select(large, std::exp(step), Like(rest_, 1.0));
  }

  Value rest_;
  Value first_;
  Value second_;
};

// sinh(x) and cosh(x), each ready to be multiplied by a sine or a cosine.
class Hyperbolic {
 public:
  explicit Hyperbolic(Value x) : x_(x), growth_(Abs(x)), excess_(Expm1(growth_.rest())) {}

  Value SinhTimes(Value factor) const {
    const Value twice = excess_ + Select(growth_.is_split(), 1, excess_ / (excess_ + 1));
    return growth_.Scale(factor) * CopySign(twice * 0.5, x_);
  }

  Value CoshTimes(Value factor) const {
    const Value twice = excess_ + 1 + Select(growth_.is_split(), 0, 1 / (excess_ + 1));
    return growth_.Scale(factor) * (twice * 0.5);
  }

 private:
  Value x_;
  Exponential growth_;
  Value excess_;
};

// `log` is the real logarithm to the base whose natural one is `unit`.
Parts Logarithm(Parts z, ScalarOp log, double unit) {
  const Value larger = Maximum(Abs(z.re), Abs(z.im));
  const Value smaller = Minimum(Abs(z.re), Abs(z.im));
  const Value ratio = Select(Equal(smaller, larger), 1, smaller / larger);
  const Value size = Map(log, {larger}) + Log1p(ratio * ratio) * (0.5 / unit);
  return {Select(HasInfinity(z), kInfinity, size), Atan2(z.im, z.re) * (1 / unit)};
}

// What the inverse sine and cosine of z share. Their real parts are the acute angles of a right
// triangle with the sides z.re and `side`, and their imaginary parts are `height` in size.
struct Arc {
  Value side;
  Value height;
};

// Kahan's products of the roots of 1 + z and 1 - z. In the first quadrant no terms cancel.
Arc ArcOf(Parts z) {
  const Value x = Abs(z.re);
  const Value y = Abs(z.im);
  const Parts p = Sqrt({x + 1, y});
  const Parts q = Sqrt({1 - x, y});
  const Value far = (x > kHuge) | (y > kHuge);
  const Value side = Select(far, y, p.re * q.re + p.im * q.im);
  const Value sinh = Select(far, Hypot(x * 0.5, y * 0.5), p.re * q.im + p.im * q.re);
  const Value height = Map(ScalarOp::kAsinh, {sinh});
  // On the imaginary axis the angles are known, even if y is NaN.
  return {Select(Equal(x, 0), 1, side), Select(far, height + ln2, height)};
}

}  // namespace

Parts Sign(Parts z) {
  const Value scale = SafeScale(z);
  const Parts scaled = {z.re * (scale * scale), z.im * (scale * scale)};
  const Value size = Hypot(scaled.re, scaled.im);
  const auto share = [&](Value part, Value other) {
    const Value unit = CopySign(Select(IsFinite(other), 1, other - other), part);
    return Select(Equal(size, 0), 0, Select(IsInf(part), unit, part / size));
  };
  return {share(scaled.re, scaled.im), share(scaled.im, scaled.re)};
}

Parts Sqrt(Parts z) {
  const Value scale = SafeScale(z);
  const Value x = Abs(z.re) * (scale * scale);
  const Value y = Abs(z.im);
  const Value root = Sqrt((x + Hypot(x, y * (scale * scale))) * 0.5) / scale;
  const Value larger = Select(IsInf(y), y, root);
  const Value smaller = Select(IsInf(y) | Equal(root, 0), y, y / (root + root));
  const Value left = z.re < 0;
  return {Select(left, smaller, larger), CopySign(Select(left, larger, smaller), z.im)};
}

Parts Power(Parts base, Parts exponent) {
  const Parts power = Exp(Split(exponent.Join() * Log(base).Join()));
  const Value zeroth = Equal(exponent.re, 0) & Equal(exponent.im, 0);
  return {Select(zeroth, 1, power.re), Select(zeroth, 0, power.im)};
}

Parts Exp(Parts z) {
  const Exponential growth(z.re);
  const Value size = Exp(growth.rest());
  const Value re = growth.Scale(EvenCos(z.im)) * size;
  const Value im = growth.Scale(Sin(z.im)) * size;
  // The result is 0 or infinite, in no direction.
  const Value aimless = IsInf(z.re) & ~IsFinite(z.im);
  const Value on_axis = Equal(z.im, 0) | (aimless & (z.re < 0));
  return {Select(aimless, size, re), Select(on_axis, SignedZero(z.im), im)};
}

Parts Expm1(Parts z) {
  const Parts exp = Exp(z);
  const Value cos = EvenCos(z.im);
  const Value sin = Sin(z.im);
  // The second term is 1 - cos. Adding 0 turns -0 into 0, as the standard asks.
  const Value near_zero = Expm1(z.re) * cos - sin * sin / (cos + 1) + 0;
  return {Select((Abs(z.re) < 1) & (cos > 0), near_zero, exp.re - 1), exp.im};
}

Parts Log(Parts z) { return Logarithm(z, ScalarOp::kLog, 1); }
Parts Log2(Parts z) { return Logarithm(z, ScalarOp::kLog2, ln2); }
Parts Log10(Parts z) { return Logarithm(z, ScalarOp::kLog10, std::numbers::ln10); }

Parts Log1p(Parts z) {
  const Parts log = Log({z.re + 1, z.im});
  const Value near_zero = Log1p(z.re * (z.re + 2) + z.im * z.im) * 0.5;
  return {Select(Maximum(Abs(z.re), Abs(z.im)) < 0.5, near_zero, log.re), log.im};
}

Parts Sinh(Parts z) {
  const Hyperbolic real(z.re);
  const Value aimless = (Equal(z.re, 0) | IsInf(z.re)) & ~IsFinite(z.im);
  return {Select(aimless, z.re, real.SinhTimes(EvenCos(z.im))),
          Select(Equal(z.im, 0), z.im, real.CoshTimes(Sin(z.im)))};
}

Parts Cosh(Parts z) {
  const Hyperbolic real(z.re);
  const Value im = Select(Equal(z.re, 0) & ~IsFinite(z.im), z.re, real.SinhTimes(Sin(z.im)));
  return {Select(IsInf(z.re) & ~IsFinite(z.im), kInfinity, real.CoshTimes(EvenCos(z.im))),
          Select(Equal(z.im, 0), Select(SignBit(z.re), -z.im, z.im), im)};
}

// (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), with both sides times 4 exp(-2|x|).
Parts Tanh(Parts z) {
  const Value decay = Exp(Abs(z.re) * -2);
  const Value shortfall = Expm1(Abs(z.re) * -2);
  const Value cos = EvenCos(z.im);
  const Value weight = decay * 4 * cos;
  const Value divisor = shortfall * shortfall + weight * cos;
  const Value re = Select(IsInf(z.re), 1, shortfall * (decay + 1) / divisor);
  const Value flat = Equal(z.im, 0) | IsInf(z.re);
  return {Select(Equal(z.re, 0), z.re, CopySign(re, z.re)),
          Select(flat, SignedZero(z.im), weight / divisor * Sin(z.im))};
}

Parts Sin(Parts z) { return OverI(Sinh(TimesI(z))); }
Parts Cos(Parts z) { return Cosh(TimesI(z)); }
Parts Tan(Parts z) { return OverI(Tanh(TimesI(z))); }

Parts Asin(Parts z) {
  const Arc arc = ArcOf(z);
  return {Atan2(z.re, arc.side), CopySign(arc.height, z.im)};
}

Parts Acos(Parts z) {
  const Arc arc = ArcOf(z);
  return {Atan2(arc.side, z.re), -CopySign(arc.height, z.im)};
}

Parts Acosh(Parts z) {
  const Arc arc = ArcOf(z);
  return {arc.height, CopySign(Atan2(arc.side, z.re), z.im)};
}

Parts Atanh(Parts z) {
  const Value x = Abs(z.re);
  const Value y = Abs(z.im);
  // |1 + z|^2 / |1 - z|^2 is 1 + x / gap^2, which overflows beside the pole.
  const Value gap = Hypot((1 - x) * 0.5, y * 0.5);
  const Value beside_pole = Equal(x, 1) & (y < 1 / kHuge);
  const Value re = Select(beside_pole, (ln2 - Log(y)) * 0.5, Log1p(x / gap / gap) * 0.25);
  const Value im = Atan2(y, ((1 - x) * (x + 1) - y * y) * 0.5) * 0.5;
  return {CopySign(Select(Equal(x, 0) | HasInfinity(z), 0, re), z.re),
          CopySign(Select(IsInf(y), std::numbers::pi / 2, im), z.im)};
}

Parts Asinh(Parts z) { return OverI(Asin(TimesI(z))); }
Parts Atan(Parts z) { return OverI(Atanh(TimesI(z))); }

}  // namespace tensord::ops::complex
