// Stockham's method does the transforms that fit the cache and have small prime factors. The others
// are reduced to those.
#include "kernels/cpu/routines/dft.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kMaxDirectLength = 1 << 15;

bool HasNoFactorAbove(int64_t n, int64_t limit) {
  for (int64_t factor = 2; factor <= limit; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

// The least length from n on with no factors but 2, 3 and 5.
int64_t FastLength(int64_t n) {
  auto best = static_cast<int64_t>(std::bit_ceil<uint64_t>(n));
  for (int64_t fives = 1; fives < best; fives *= 5) {
    for (int64_t odd = fives; odd < best; odd *= 3) {
      best = std::min<int64_t>(best, odd * std::bit_ceil<uint64_t>(CeilDiv(n, odd)));
    }
  }
  return best;
}

Stockham StockhamOf(int64_t length) {
  const Roots roots(length);
  std::vector<Complex> powers(length);
  for (int64_t i = 0; i < length; ++i) powers[i] = roots[i];
  return Stockham(std::move(powers));
}

class Direct final : public Dft {
 public:
  explicit Direct(int64_t length) : whole_(StockhamOf(length)) {}

  int64_t work_size() const override { return 2 * whole_.length(); }
  int64_t bytes() const override { return whole_.bytes(); }

  Complex* Run(Complex* work, const Complex* /*table*/, Crew& /*crew*/) const override {
    whole_.Transform(work, work + whole_.length());
    return work + whole_.length();
  }

 private:
  Stockham whole_;
};

// The four-step method: the row is a matrix that is near to square. Its columns are transformed,
// twisted and transposed, and the new columns are transformed in turn.
class Split final : public Dft {
 public:
  explicit Split(int64_t length)
      : length_(length),
        first_(StockhamOf(Rows(length))),
        second_(StockhamOf(length / first_.length())),
        roots_(length) {}

  int64_t work_size() const override { return 2 * length_; }
  int64_t bytes() const override { return first_.bytes() + second_.bytes() + roots_.bytes(); }

  Complex* Run(Complex* work, const Complex* /*table*/, Crew& crew) const override {
    const int64_t rows = first_.length();
    const int64_t columns = second_.length();
    Complex* result = work + length_;
    ForEachBand(work, rows, columns, crew, [&](int64_t left, int64_t width, Complex* band) {
      for (int64_t j = 0; j < width; ++j) {
        Complex* line = result + (left + j) * rows;
        first_.Transform(band + j * rows, line);
        for (int64_t i = 1; i < rows; ++i) line[i] = Times(line[i], roots_[i * (left + j)]);
      }
    });
    ForEachBand(result, columns, rows, crew, [&](int64_t left, int64_t width, Complex* band) {
      // The operand is no longer needed, and has room for every band.
      Complex* lines = work + left * columns;
      for (int64_t j = 0; j < width; ++j)
        second_.Transform(band + j * columns, lines + j * columns);
      for (int64_t i = 0; i < columns; ++i) {
        for (int64_t j = 0; j < width; ++j) result[i * rows + left + j] = lines[j * columns + i];
      }
    });
    return result;
  }

 private:
  static int64_t Rows(int64_t length) {
    auto rows = static_cast<int64_t>(std::sqrt(length));
    while (length % rows != 0) --rows;
    return rows;
  }

  // Gives `body` a few neighbouring columns at a time, each as a dense line.
  static void ForEachBand(const Complex* matrix, int64_t rows, int64_t columns, Crew& crew,
                          absl::FunctionRef<void(int64_t, int64_t, Complex*)> body) {
    constexpr int64_t kWidth = 16;
    crew.ForEach(CeilDiv(columns, kWidth), [&](int64_t task) {
      const int64_t left = task * kWidth;
      const int64_t width = std::min(kWidth, columns - left);
      std::vector<Complex> band(width * rows);
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < width; ++j) band[j * rows + i] = matrix[i * columns + left + j];
      }
      body(left, width, band.data());
    });
  }

  int64_t length_;
  Stockham first_;
  Stockham second_;
  Roots roots_;
};

// Bluestein's method: since jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with
// a chirp, which transforms of a longer, fast length compute.
class Chirp final : public Dft {
 public:
  explicit Chirp(int64_t length)
      : length_(length),
        padded_(FastLength(2 * length - 1)),
        inner_(Make(padded_)),
        roots_(2 * length) {}

  int64_t work_size() const override { return inner_->work_size(); }
  int64_t table_size() const override { return length_ + padded_; }
  int64_t bytes() const override { return inner_->bytes() + roots_.bytes(); }

  // The table has the chirp, and then the spectrum of its conjugate.
  void Prepare(Complex* table, Complex* work, Crew& crew) const override {
    ForEachPoint(crew, length_, [&](int64_t i) { table[i] = roots_[i * i % (2 * length_)]; });
    const double scale = 1 / static_cast<double>(padded_);
    ForEachPoint(crew, padded_, [&](int64_t i) {
      const int64_t distance = std::min(i, padded_ - i);
      work[i] = distance < length_ ? std::conj(table[distance]) * scale : 0;
    });
    const Complex* spectrum = inner_->Run(work, nullptr, crew);
    ForEachPoint(crew, padded_, [&](int64_t i) { table[length_ + i] = spectrum[i]; });
  }

  Complex* Run(Complex* work, const Complex* table, Crew& crew) const override {
    const Complex* filter = table + length_;
    ForEachPoint(crew, padded_,
                 [&](int64_t i) { work[i] = i < length_ ? Times(work[i], table[i]) : 0; });
    const Complex* spectrum = inner_->Run(work, nullptr, crew);
    // An inverse transform is a forward one between two conjugations.
    ForEachPoint(crew, padded_,
                 [&](int64_t i) { work[i] = std::conj(Times(spectrum[i], filter[i])); });
    Complex* result = inner_->Run(work, nullptr, crew);
    ForEachPoint(crew, length_,
                 [&](int64_t i) { result[i] = Times(std::conj(result[i]), table[i]); });
    return result;
  }

 private:
  int64_t length_;
  int64_t padded_;
  std::unique_ptr<Dft> inner_;
  Roots roots_;
};

}  // namespace

Roots::Roots(int64_t n) : shift_(static_cast<int>(std::bit_width<uint64_t>(n)) / 2) {
  const auto root = [n](int64_t power) {
    return Complex(std::polar(1.0L, -2 * std::numbers::pi_v<long double> * power / n));
  };
  for (int64_t i = 0; i <= n >> shift_; ++i) coarse_.push_back(root(i << shift_));
  for (int64_t i = 0; i < int64_t{1} << shift_; ++i) fine_.push_back(root(i));
}

std::unique_ptr<Dft> Dft::Make(int64_t length) {
  if (!HasNoFactorAbove(length, Stockham::kMaxFactor)) return std::make_unique<Chirp>(length);
  if (length > kMaxDirectLength) return std::make_unique<Split>(length);
  return std::make_unique<Direct>(length);
}

}  // namespace tensord::kernels::cpu
