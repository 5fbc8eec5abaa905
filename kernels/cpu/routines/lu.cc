// What follows from an LU factorisation: solutions, inverses and determinants.
#include "kernels/cpu/openblas.h"
#include "kernels/cpu/routines/lapack.h"

namespace tensord::kernels::cpu {
namespace {

using ir::Routine;

double Scale(double x, int exponent) { return std::scalbn(x, exponent); }
Complex Scale(Complex x, int exponent) {
  return {Scale(x.real(), exponent), Scale(x.imag(), exponent)};
}

double Phase(double x) { return x < 0 ? -1 : 1; }
Complex Phase(Complex x) { return x / std::abs(x); }

// Moves the exponent of x, if it has one, into `exponent`.
template <typename T>
T Mantissa(T x, int& exponent) {
  const double size = std::max(std::abs(std::real(x)), std::abs(std::imag(x)));
  if (size == 0 || !std::isfinite(size)) return x;
  const int own = std::ilogb(size);
  exponent += own;
  return Scale(x, -own);
}

template <typename T>
class Lu final : public Solver {
 public:
  explicit Lu(const MatrixTask& task)
      : task_(task),
        columns_(task.routine == Routine::kInverse ? task.rows : task.parameter),
        matrix_(own.Add<T>(int64_t{task.rows} * task.rows)),
        pivots_(own.Add<int>(task.rows)),
        band_(own.Add<T>(task.rows * std::min(columns_, kBand))) {}

  absl::Status Solve(const Problem& problem) const override {
    const Columns<T> a = LoadMatrix(task_, problem, matrix_);
    int* pivots = pivots_.In(problem.own);
    const auto getrf = For<T>(LAPACKE_dgetrf_work, LAPACKE_zgetrf_work);
    const bool singular = getrf(LAPACK_COL_MAJOR, a.rows, a.rows, a.data, a.leading(), pivots) != 0;
    if (task_.routine == Routine::kDet) {
      T det = singular ? 0 : Det(a, pivots);
      Results(problem, task_.dtype).Add<T>({&det, 1, 1});
    } else if (task_.routine == Routine::kSlogdet) {
      auto [sign, log] = singular ? SignedLog{0, -HUGE_VAL} : Slogdet(a, pivots);
      Results(problem, task_.dtype).Add<T>({&sign, 1, 1}).template Add<double>({&log, 1, 1});
    } else {
      if (singular) return absl::FailedPreconditionError("is singular");
      Substitute(a, pivots, problem);
    }
    return absl::OkStatus();
  }

 private:
  // So many right-hand sides are solved at a time, which bounds the workspace.
  static constexpr int64_t kBand = 512;

  struct SignedLog {
    T sign;
    double log;
  };

  // The i-th factor of the determinant. A swap of rows changes its sign.
  static T Factor(Columns<T> a, const int* pivots, int i) {
    return pivots[i] == i + 1 ? a(i, i) : -a(i, i);
  }

  // The exponents add up apart, so only a result that is out of range overflows.
  static T Det(Columns<T> a, const int* pivots) {
    T product = 1;
    int exponent = 0;
    for (int i = 0; i < a.rows; ++i) {
      product = Mantissa(product * Mantissa(Factor(a, pivots, i), exponent), exponent);
    }
    return Scale(product, exponent);
  }

  static SignedLog Slogdet(Columns<T> a, const int* pivots) {
    SignedLog result = {1, 0};
    for (int i = 0; i < a.rows; ++i) {
      result.sign *= Phase(Factor(a, pivots, i));
      result.log += std::log(std::abs(a(i, i)));
    }
    return result;
  }

  void Substitute(Columns<T> a, const int* pivots, const Problem& problem) const {
    const auto getrs = For<T>(LAPACKE_dgetrs_work, LAPACKE_zgetrs_work);
    for (int64_t first = 0; first < columns_; first += kBand) {
      if (first > 0) {
        PackingBufferLease::GiveBack();
        if (!problem.crew.ShouldGoOn()) return;
      }
      const auto width = static_cast<int>(std::min(kBand, columns_ - first));
      const Columns<T> b = {band_.In(problem.own), a.rows, width};
      const int64_t offset = problem.index * a.rows * columns_ + first;
      if (task_.routine == Routine::kSolve) {
        Load({problem.args.operands[1], task_.dtype, offset, columns_}, b);
      } else {
        b.Fill(0);
        for (int j = 0; j < width; ++j) b(first + j, j) = 1;
      }
      getrs(LAPACK_COL_MAJOR, 'N', a.rows, width, a.data, a.leading(), pivots, b.data, b.leading());
      Store(b, {problem.args.output, task_.dtype, offset, columns_});
    }
  }

  MatrixTask task_;
  // Of the right-hand side.
  int64_t columns_;
  Slot<T> matrix_;
  Slot<int> pivots_;
  Slot<T> band_;
};

}  // namespace

std::unique_ptr<Solver> MakeLuSolver(const MatrixTask& task) { return MakeForDType<Lu>(task); }

}  // namespace tensord::kernels::cpu
