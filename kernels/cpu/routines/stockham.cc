#include "kernels/cpu/routines/stockham.h"

#include <array>
#include <span>
#include <utility>

namespace tensord::kernels::cpu {
namespace {

// Stands for a factor that is known only at run time.
constexpr int kAnyOddFactor = 0;

template <int kFactor>
using Butterfly = std::array<Complex, kFactor == kAnyOddFactor ? Stockham::kMaxFactor : kFactor>;

Complex TimesI(Complex z) { return {-z.imag(), z.real()}; }

// The transform of `factor` points. `turns` are that many roots of unity.
template <int kFactor>
[[gnu::always_inline]] inline void Mix(Butterfly<kFactor>& x, Butterfly<kFactor>& y,
                                       const Butterfly<kFactor>& turns, int factor) {
  if constexpr (kFactor == 2) {
    y = {x[0] + x[1], x[0] - x[1]};
  } else if constexpr (kFactor == 4) {
    const Complex even = x[0] + x[2];
    const Complex odd = x[1] + x[3];
    const Complex straight = x[0] - x[2];
    const Complex turned = TimesI(x[1] - x[3]);
    y = {even + odd, straight - turned, even - odd, straight + turned};
  } else {
    // Points j and -j meet conjugate roots: their sum takes the cosine, their difference the sine.
    y[0] = x[0];
    for (int j = 1; j <= factor / 2; ++j) {
      x[j] += std::exchange(x[factor - j], x[j] - x[factor - j]);
      y[0] += x[j];
    }
    for (int k = 1; k <= factor / 2; ++k) {
      Complex cosines = x[0];
      Complex sines = 0;
      for (int j = 1, power = k; j <= factor / 2; ++j) {
        cosines += x[j] * turns[power].real();
        sines += x[factor - j] * turns[power].imag();
        power += power + k < factor ? k : k - factor;
      }
      y[k] = cosines + TimesI(sines);
      y[factor - k] = cosines - TimesI(sines);
    }
  }
}

// `from` has `stride` interleaved rows, and `to` gets `factor` times as many shorter ones.
template <int kFactor>
void SplitRows(std::span<const Complex> roots, int any_factor, int64_t stride, const Complex* from,
               Complex* to) {
  const int factor = kFactor == kAnyOddFactor ? any_factor : kFactor;
  const int64_t part = std::ssize(roots) / factor;
  Butterfly<kFactor> turns;
  Butterfly<kFactor> twiddles;
  Butterfly<kFactor> x;
  Butterfly<kFactor> y;
  for (int k = 0; k < factor; ++k) turns[k] = roots[k * part];
  for (int64_t first = 0; first < part; first += stride) {
    for (int k = 1; k < factor; ++k) twiddles[k] = roots[k * first];
    for (int64_t row = 0; row < stride; ++row) {
      for (int j = 0; j < factor; ++j) x[j] = from[first + row + j * part];
      Mix<kFactor>(x, y, turns, factor);
      Complex* out = to + first * factor + row;
      out[0] = y[0];
      for (int k = 1; k < factor; ++k) {
        out[k * stride] = first == 0 ? y[k] : Times(y[k], twiddles[k]);
      }
    }
  }
}

// The common factors have loops of their own, which unroll.
template <int... kCommon>
auto SplitterFor(int factor) {
  auto* split = SplitRows<kAnyOddFactor>;
  ((split = factor == kCommon ? SplitRows<kCommon> : split), ...);
  return split;
}

}  // namespace

Stockham::Stockham(std::vector<Complex> roots) : roots_(std::move(roots)) {
  int64_t rest = length();
  for (; rest % 4 == 0; rest /= 4) factors_.push_back(4);
  for (int factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) factors_.push_back(factor);
  }
}

void Stockham::Transform(Complex* from, Complex* to) const {
  if (factors_.empty()) *to = *from;
  Complex* other = to;
  int64_t stride = 1;
  for (const int factor : factors_) {
    const auto split = SplitterFor<2, 3, 4, 5, 7, 11, 13>(factor);
    // The last pass writes where it reads, so it may work in place.
    split(roots_, factor, stride, from, stride * factor == length() ? to : other);
    std::swap(from, other);
    stride *= factor;
  }
}

}  // namespace tensord::kernels::cpu
