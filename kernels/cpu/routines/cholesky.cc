#include "kernels/cpu/routines/lapack.h"

namespace tensord::kernels::cpu {
namespace {

template <typename T>
class Cholesky final : public Solver {
 public:
  explicit Cholesky(const MatrixTask& task)
      : task_(task), matrix_(own.Add<T>(int64_t{task.rows} * task.rows)) {}

  absl::Status Solve(const Problem& problem) const override {
    const bool upper = task_.parameter == 1;
    const Columns<T> a = LoadMatrix(task_, problem, matrix_);
    const auto potrf = For<T>(LAPACKE_dpotrf_work, LAPACKE_zpotrf_work);
    if (potrf(LAPACK_COL_MAJOR, upper ? 'U' : 'L', a.rows, a.data, a.leading()) != 0) {
      return absl::FailedPreconditionError("is not positive definite");
    }
    upper ? a.ClearBelow() : a.ClearAbove();
    Results(problem, task_.dtype).Add(a);
    return absl::OkStatus();
  }

 private:
  MatrixTask task_;
  Slot<T> matrix_;
};

}  // namespace

std::unique_ptr<Solver> MakeCholeskySolver(const MatrixTask& task) {
  return MakeForDType<Cholesky>(task);
}

}  // namespace tensord::kernels::cpu
