// Eigenvalues and eigenvectors, of Hermitian matrices and of any.
#include "kernels/cpu/routines/lapack.h"

namespace tensord::kernels::cpu {
namespace {

using ir::Routine;

absl::Status NotConverged() {
  return absl::FailedPreconditionError("has eigenvalues that did not converge");
}

template <typename T>
class Hermitian final : public Solver {
 public:
  explicit Hermitian(const MatrixTask& task)
      : task_(task), vectors_(task.routine == Routine::kEigh) {
    T size = 0;
    double reals = 0;
    int integers = 0;
    Call({.work = &size, .real_work = &reals, .integer_work = &integers}, {kQuery, kQuery, kQuery});
    sizes_ = {static_cast<int>(std::real(size)), static_cast<int>(reals), integers};
    matrix_ = own.Add<T>(int64_t{task.rows} * task.rows);
    values_ = own.Add<double>(task.rows);
    work_ = own.Add<T>(sizes_.work);
    real_work_ = own.Add<double>(sizes_.real_work);
    integer_work_ = own.Add<int>(sizes_.integer_work);
  }

  absl::Status Solve(const Problem& problem) const override {
    std::byte* block = problem.own;
    const Columns<T> a = LoadMatrix(task_, problem, matrix_);
    const Columns<double> values = {values_.In(block), a.rows, 1};
    a.ClearAbove();
    const Contents contents = Inspect(a);
    if (contents == Contents::kNan) return absl::FailedPreconditionError("contains NaN");
    if (contents == Contents::kInfinite) {
      values.Fill(Nan<double>());
      a.Fill(Nan<T>());
    } else if (Call({a.data, values.data, work_.In(block), real_work_.In(block),
                     integer_work_.In(block)},
                    sizes_) != 0) {
      return NotConverged();
    }
    Results results(problem, task_.dtype);
    results.Add(values);
    if (vectors_) results.Add(a);
    return absl::OkStatus();
  }

 private:
  struct Arrays {
    T* a;
    double* values;
    T* work;
    double* real_work;
    int* integer_work;
  };

  struct Sizes {
    int work;
    int real_work;
    int integer_work;
  };

  int Call(const Arrays& at, const Sizes& sizes) const {
    const char job = vectors_ ? 'V' : 'N';
    const int n = task_.rows;
    if constexpr (kIsComplex<T>) {
      return LAPACKE_zheevd_work(LAPACK_COL_MAJOR, job, 'L', n, at.a, n, at.values, at.work,
                                 sizes.work, at.real_work, sizes.real_work, at.integer_work,
                                 sizes.integer_work);
    } else {
      return LAPACKE_dsyevd_work(LAPACK_COL_MAJOR, job, 'L', n, at.a, n, at.values, at.work,
                                 sizes.work, at.integer_work, sizes.integer_work);
    }
  }

  MatrixTask task_;
  bool vectors_;
  Sizes sizes_{};
  Slot<T> matrix_;
  Slot<double> values_;
  Slot<T> work_;
  Slot<double> real_work_;
  Slot<int> integer_work_;
};

// LAPACK gives a real matrix's conjugate pair of vectors as two real columns: the real part of the
// first, and its imaginary part.
void UnpackPairs(const Complex* values, Columns<double> packed, Columns<Complex> vectors) {
  for (int j = 0; j < vectors.columns; ++j) {
    const bool pair = values[j].imag() != 0 && j + 1 < vectors.columns;
    for (int i = 0; i < vectors.rows; ++i) {
      vectors(i, j) = {packed(i, j), pair ? packed(i, j + 1) : 0};
      if (pair) vectors(i, j + 1) = std::conj(vectors(i, j));
    }
    if (pair) ++j;
  }
}

template <typename T>
class General final : public Solver {
 public:
  explicit General(const MatrixTask& task)
      : task_(task), vector_count_(task.routine == Routine::kEig ? task.rows : 0) {
    const int64_t n = task.rows;
    T size = 0;
    double reals = 0;  // The size of the other workspace, which is known.
    Call({.real_parts = &reals, .work = &size}, kQuery);
    work_size_ = std::real(size);
    matrix_ = own.Add<T>(n * n);
    values_ = own.Add<Complex>(n);
    vectors_ = own.Add<Complex>(n * vector_count_);
    packed_ = own.Add<double>(kIsComplex<T> ? 0 : n * vector_count_);
    reals_ = own.Add<double>(2 * n);
    work_ = own.Add<T>(work_size_);
  }

  absl::Status Solve(const Problem& problem) const override {
    std::byte* block = problem.own;
    const Columns<T> a = LoadMatrix(task_, problem, matrix_);
    const int n = a.rows;
    if (Inspect(a) != Contents::kFinite) {
      return absl::FailedPreconditionError("contains NaN or an infinity");
    }
    const Columns<Complex> values = {values_.In(block), n, 1};
    const Columns<Complex> vectors = {vectors_.In(block), n, vector_count_};
    const Columns<double> packed = {packed_.In(block), n, vector_count_};
    double* reals = reals_.In(block);
    const Arrays arrays = {a.data, values.data, For<T>(packed.data, vectors.data),
                           reals,  reals + n,   work_.In(block)};
    if (Call(arrays, work_size_) != 0) return NotConverged();
    if constexpr (!kIsComplex<T>) {
      for (int i = 0; i < n; ++i) values.data[i] = {reals[i], reals[n + i]};
      UnpackPairs(values.data, packed, vectors);
    }
    Results(problem, ComplexOf(task_.dtype)).Add(values).Add(vectors);
    return absl::OkStatus();
  }

 private:
  // A real matrix's eigenvalues come as their two parts, which are workspace for a complex one.
  struct Arrays {
    T* a;
    Complex* values;
    T* vectors;
    double* real_parts;
    double* imaginary_parts;
    T* work;
  };

  int Call(const Arrays& at, int work_size) const {
    const char job = vector_count_ > 0 ? 'V' : 'N';
    const int n = task_.rows;
    if constexpr (kIsComplex<T>) {
      return LAPACKE_zgeev_work(LAPACK_COL_MAJOR, 'N', job, n, at.a, n, at.values, nullptr, 1,
                                at.vectors, n, at.work, work_size, at.real_parts);
    } else {
      return LAPACKE_dgeev_work(LAPACK_COL_MAJOR, 'N', job, n, at.a, n, at.real_parts,
                                at.imaginary_parts, nullptr, 1, at.vectors, n, at.work, work_size);
    }
  }

  MatrixTask task_;
  int vector_count_;
  int work_size_ = 0;
  Slot<T> matrix_;
  Slot<Complex> values_;
  Slot<Complex> vectors_;
  Slot<double> packed_;
  Slot<double> reals_;
  Slot<T> work_;
};

}  // namespace

std::unique_ptr<Solver> MakeEigenSolver(const MatrixTask& task) {
  const bool hermitian = task.routine == Routine::kEigh || task.routine == Routine::kEighValues;
  return hermitian ? MakeForDType<Hermitian>(task) : MakeForDType<General>(task);
}

}  // namespace tensord::kernels::cpu
