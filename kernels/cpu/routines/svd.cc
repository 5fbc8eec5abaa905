#include "kernels/cpu/routines/lapack.h"

namespace tensord::kernels::cpu {
namespace {

template <typename T>
class Svd final : public Solver {
 public:
  explicit Svd(const MatrixTask& task)
      : task_(task),
        job_(task.routine == ir::Routine::kSvdValues ? 'N'
             : task.parameter == 1                   ? 'A'
                                                     : 'S') {
    const int shorter = std::min(task.rows, task.columns);
    if (job_ != 'N') {
      u_columns_ = job_ == 'A' ? task.rows : shorter;
      vh_rows_ = job_ == 'A' ? task.columns : shorter;
    }
    T size = 1;
    if (shorter > 0) Call({.work = &size}, kQuery);
    work_size_ = std::real(size);

    const int64_t elements = int64_t{task.rows} * task.columns;
    const int64_t square = int64_t{shorter} * shorter;
    const int64_t reals = job_ == 'N' ? 0 : std::max(5 * square, 2 * elements + 2 * square);
    matrix_ = own.Add<T>(elements);
    values_ = own.Add<double>(shorter);
    u_ = own.Add<T>(int64_t{task.rows} * u_columns_);
    vh_ = own.Add<T>(int64_t{vh_rows_} * task.columns);
    work_ = own.Add<T>(work_size_);
    real_work_ = own.Add<double>(kIsComplex<T> ? reals + 7 * shorter : 0);
    integer_work_ = own.Add<int>(8 * shorter);
  }

  absl::Status Solve(const Problem& problem) const override {
    std::byte* block = problem.own;
    const Columns<T> a = LoadMatrix(task_, problem, matrix_);
    const Columns<T> u = {u_.In(block), a.rows, u_columns_};
    const Columns<double> values = {values_.In(block), std::min(a.rows, a.columns), 1};
    const Columns<T> vh = {vh_.In(block), vh_rows_, a.columns};
    const Contents contents = Inspect(a);
    if (contents == Contents::kNan) return absl::FailedPreconditionError("contains NaN");
    if (contents == Contents::kInfinite) {
      u.Fill(Nan<T>());
      values.Fill(Nan<double>());
      vh.Fill(Nan<T>());
    } else if (a.size() == 0) {
      u.SetIdentity();
      vh.SetIdentity();
    } else if (Call({a.data, values.data, u.data, vh.data, work_.In(block), real_work_.In(block),
                     integer_work_.In(block)},
                    work_size_) != 0) {
      return absl::FailedPreconditionError("has singular values that did not converge");
    }
    Results(problem, task_.dtype).Add(u).Add(values).Add(vh);
    return absl::OkStatus();
  }

 private:
  struct Arrays {
    T* a;
    double* values;
    T* u;
    T* vh;
    T* work;
    double* real_work;
    int* integer_work;
  };

  int Call(const Arrays& at, int work_size) const {
    const int m = task_.rows;
    const int n = task_.columns;
    if constexpr (kIsComplex<T>) {
      return LAPACKE_zgesdd_work(LAPACK_COL_MAJOR, job_, m, n, at.a, m, at.values, at.u, m, at.vh,
                                 Leading(vh_rows_), at.work, work_size, at.real_work,
                                 at.integer_work);
    } else {
      return LAPACKE_dgesdd_work(LAPACK_COL_MAJOR, job_, m, n, at.a, m, at.values, at.u, m, at.vh,
                                 Leading(vh_rows_), at.work, work_size, at.integer_work);
    }
  }

  MatrixTask task_;
  // No vectors, some (as many as there are values), or all.
  char job_;
  int u_columns_ = 0;
  int vh_rows_ = 0;
  int work_size_ = 0;
  Slot<T> matrix_;
  Slot<double> values_;
  Slot<T> u_;
  Slot<T> vh_;
  Slot<T> work_;
  Slot<double> real_work_;
  Slot<int> integer_work_;
};

}  // namespace

std::unique_ptr<Solver> MakeSvdSolver(const MatrixTask& task) { return MakeForDType<Svd>(task); }

}  // namespace tensord::kernels::cpu
