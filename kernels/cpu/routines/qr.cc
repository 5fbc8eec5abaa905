#include "kernels/cpu/routines/lapack.h"

namespace tensord::kernels::cpu {
namespace {

template <typename T>
class Qr final : public Solver {
 public:
  explicit Qr(const MatrixTask& task)
      : task_(task),
        reflectors_(std::min(task.rows, task.columns)),
        inner_(task.parameter == 1 ? task.rows : reflectors_) {
    T sizes[2] = {};
    Factor(nullptr, nullptr, &sizes[0], kQuery);
    FormQ(nullptr, nullptr, &sizes[1], kQuery);
    // Q is formed where the matrix was.
    const int64_t elements = int64_t{task.rows} * std::max(task.columns, inner_);
    // A matrix with few rows has no use for the many times its size that LAPACK asks for.
    const int64_t wanted = std::max(std::real(sizes[0]), std::real(sizes[1]));
    work_size_ = std::clamp<int64_t>(wanted, 1, elements);
    matrix_ = own.Add<T>(elements);
    r_ = own.Add<T>(int64_t{inner_} * task.columns);
    scales_ = own.Add<T>(reflectors_);
    work_ = own.Add<T>(work_size_);
  }

  absl::Status Solve(const Problem& problem) const override {
    const Columns<T> a = LoadMatrix(task_, problem, matrix_);
    const Columns<T> q = {a.data, a.rows, inner_};
    const Columns<T> r = {r_.In(problem.own), inner_, a.columns};
    Factor(a.data, scales_.In(problem.own), work_.In(problem.own), work_size_);
    for (int j = 0; j < a.columns; ++j) std::copy_n(&a(0, j), inner_, &r(0, j));
    r.ClearBelow();
    FormQ(q.data, scales_.In(problem.own), work_.In(problem.own), work_size_);
    Results(problem, task_.dtype).Add(q).Add(r);
    return absl::OkStatus();
  }

 private:
  void Factor(T* a, T* scales, T* work, int work_size) const {
    For<T>(LAPACKE_dgeqrf_work, LAPACKE_zgeqrf_work)(LAPACK_COL_MAJOR, task_.rows, task_.columns, a,
                                                     Leading(task_.rows), scales, work, work_size);
  }

  void FormQ(T* a, const T* scales, T* work, int work_size) const {
    For<T>(LAPACKE_dorgqr_work, LAPACKE_zungqr_work)(LAPACK_COL_MAJOR, task_.rows, inner_,
                                                     reflectors_, a, Leading(task_.rows), scales,
                                                     work, work_size);
  }

  MatrixTask task_;
  int reflectors_;
  // The columns of Q, and the rows of R.
  int inner_;
  int work_size_ = 0;
  Slot<T> matrix_;
  Slot<T> r_;
  Slot<T> scales_;
  Slot<T> work_;
};

}  // namespace

std::unique_ptr<Solver> MakeQrSolver(const MatrixTask& task) { return MakeForDType<Qr>(task); }

}  // namespace tensord::kernels::cpu
