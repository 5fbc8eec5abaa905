// The Fourier routines, each as one forward complex transform in double precision. An inverse is
// that between two conjugations, and a real signal of even length is a complex one half as long.
#include "kernels/cpu/memory.h"
#include "kernels/cpu/routines/dft.h"
#include "kernels/cpu/routines/routine.h"

namespace tensord::kernels::cpu {
namespace {

using ir::Routine;

Complex TimesI(Complex z) { return {-z.imag(), z.real()}; }

// `Part` is float or double, as stored.
template <typename Part>
class Fft final : public Solver {
 public:
  Fft(Routine routine, int64_t side, int64_t parameter)
      : routine_(routine),
        inputs_(side),
        outputs_(parameter),
        length_(routine == Routine::kInverseRealFft ? parameter : side),
        paired_(routine >= Routine::kRealFft && length_ % 2 == 0),
        dft_(Dft::Make(paired_ ? length_ / 2 : length_)),
        roots_(paired_ ? length_ : 1),
        work_(own.Add<Complex>(dft_->work_size())),
        table_(shared.Add<Complex>(dft_->table_size())) {
    bytes += dft_->bytes() + roots_.bytes();
  }

  void Prepare(std::byte* shared, std::byte* own, Crew& crew) const override {
    dft_->Prepare(table_.In(shared), work_.In(own), crew);
  }

  absl::Status Solve(const Problem& problem) const override {
    if (routine_ == Routine::kRealFft) {
      FromReal(Input<Part>(problem), Output<Stored>(problem), problem);
    } else if (routine_ == Routine::kInverseRealFft) {
      ToReal(Input<Stored>(problem), Output<Part>(problem), problem);
    } else {
      Between(Input<Stored>(problem), Output<Stored>(problem), problem);
    }
    return absl::OkStatus();
  }

 private:
  using Stored = std::complex<Part>;

  template <typename T>
  const T* Input(const Problem& problem) const {
    return Elements<T>(problem.args.operands[0]) + problem.index * inputs_;
  }

  template <typename T>
  T* Output(const Problem& problem) const {
    return Elements<T>(problem.args.output) + problem.index * outputs_;
  }

  // Of the row whose elements `point` gives.
  const Complex* Transform(const Problem& problem, auto point) const {
    Complex* work = work_.In(problem.own);
    ForEachPoint(problem.crew, paired_ ? length_ / 2 : length_,
                 [&](int64_t i) { work[i] = point(i); });
    return dft_->Run(work, table_.In(problem.shared), problem.crew);
  }

  void Between(const Stored* from, Stored* to, const Problem& problem) const {
    const double sign = routine_ == Routine::kFft ? 1 : -1;
    const auto flip = [sign](Complex z) { return Complex(z.real(), sign * z.imag()); };
    const Complex* z = Transform(problem, [&](int64_t i) { return flip(from[i]); });
    ForEachPoint(problem.crew, length_, [&](int64_t i) { to[i] = flip(z[i]); });
  }

  void FromReal(const Part* from, Stored* to, const Problem& problem) const {
    const int64_t half = length_ / 2;
    if (paired_) {
      const Complex* z =
          Transform(problem, [&](int64_t i) { return Complex(from[2 * i], from[2 * i + 1]); });
      to[0] = z[0].real() + z[0].imag();
      to[half] = z[0].real() - z[0].imag();
      // The spectra of the even and the odd samples are the symmetric and antisymmetric parts of z.
      ForEachPoint(problem.crew, half / 2, [&](int64_t i) {
        const int64_t k = i + 1;
        const Complex even = 0.5 * (z[k] + std::conj(z[half - k]));
        const Complex odd = TimesI(-0.5 * (z[k] - std::conj(z[half - k]))) * roots_[k];
        to[k] = even + odd;
        to[half - k] = std::conj(even - odd);
      });
    } else {
      const Complex* z = Transform(problem, [&](int64_t i) { return Complex(from[i]); });
      to[0] = z[0].real();
      ForEachPoint(problem.crew, half, [&](int64_t i) { to[i + 1] = z[i + 1]; });
    }
    ForEachPoint(problem.crew, outputs_ - half - 1,
                 [&](int64_t i) { to[length_ - 1 - i] = std::conj(to[i + 1]); });
  }

  // The imaginary parts that a real signal's spectrum cannot have are ignored.
  void ToReal(const Stored* from, Part* to, const Problem& problem) const {
    const int64_t half = length_ / 2;
    if (paired_) {
      const Complex* z = Transform(problem, [&](int64_t k) {
        const Complex low = k == 0 ? Complex(from[0].real()) : std::conj(Complex(from[k]));
        const Complex high = k == 0 ? Complex(from[half].real()) : Complex(from[half - k]);
        return low + high - TimesI((low - high) * roots_[k]);
      });
      ForEachPoint(problem.crew, half, [&](int64_t i) {
        to[2 * i] = z[i].real();
        to[2 * i + 1] = -z[i].imag();
      });
    } else {
      const Complex* z = Transform(problem, [&](int64_t k) -> Complex {
        if (k == 0) return from[0].real();
        return k <= half ? std::conj(from[k]) : from[length_ - k];
      });
      ForEachPoint(problem.crew, length_, [&](int64_t i) { to[i] = z[i].real(); });
    }
  }

  Routine routine_;
  // The elements of a row.
  int64_t inputs_;
  int64_t outputs_;
  // Of the signal.
  int64_t length_;
  // Two real samples ride as one complex number.
  bool paired_;
  std::unique_ptr<Dft> dft_;
  Roots roots_;
  Slot<Complex> work_;
  Slot<Complex> table_;
};

}  // namespace

std::unique_ptr<Solver> MakeFftSolver(Routine routine, ir::DType dtype, int64_t side,
                                      int64_t parameter) {
  if (PartOf(dtype) == ir::DType::kFloat32) {
    return std::make_unique<Fft<float>>(routine, side, parameter);
  }
  return std::make_unique<Fft<double>>(routine, side, parameter);
}

}  // namespace tensord::kernels::cpu
