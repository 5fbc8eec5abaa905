// Stockham's Fourier transform, which has a pass for each factor of the length and needs no
// reordering. It is for rows that fit the cache.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace tensord::kernels::cpu {

using Complex = std::complex<double>;

// The standard product tests each result for NaN.
inline Complex Times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// Immutable.
class Stockham {
 public:
  // An odd factor costs about as many products for each point. Past this, a chirp costs less.
  static constexpr int kMaxFactor = 31;

  // `roots` are the powers of exp(-2 pi i / n), where n has no prime factor above kMaxFactor.
  explicit Stockham(std::vector<Complex> roots);

  int64_t length() const { return std::ssize(roots_); }
  int64_t bytes() const { return length() * sizeof(Complex); }

  // Overwrites `from`.
  void Transform(Complex* from, Complex* to) const;

 private:
  std::vector<Complex> roots_;
  std::vector<int> factors_;
};

}  // namespace tensord::kernels::cpu
