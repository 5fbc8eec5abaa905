// What the solvers that call LAPACK share. Like NumPy, they compute in double precision whatever
// the dtype, on copies in column-major order.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <concepts>
#include <limits>
#include <memory>

#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <lapacke.h>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/routines/routine.h"

namespace tensord::kernels::cpu {

using Complex = std::complex<double>;

template <typename T>
inline constexpr bool kIsComplex = std::same_as<T, Complex>;

// Of two LAPACKE functions that differ only in their type, the one for T.
template <typename T>
constexpr auto For(auto real, auto complex) {
  if constexpr (kIsComplex<T>) {
    return complex;
  } else {
    return real;
  }
}

// A solver on double or Complex, as the task needs.
template <template <typename> class Kind>
std::unique_ptr<Solver> MakeForDType(const MatrixTask& task) {
  if (IsComplex(task.dtype)) return std::make_unique<Kind<Complex>>(task);
  return std::make_unique<Kind<double>>(task);
}

// What LAPACK takes as the distance between columns, even of an empty matrix.
constexpr int Leading(int rows) { return std::max(rows, 1); }

// A workspace's size is this in a query, whose answer comes in the workspace's first element.
inline constexpr int kQuery = -1;

// A column-major matrix in a workspace.
template <typename T>
struct Columns {
  T* data;
  int rows;
  int columns;

  int leading() const { return Leading(rows); }
  int64_t size() const { return int64_t{rows} * columns; }
  T& operator()(int64_t row, int64_t column) const { return data[row + column * rows]; }

  void Fill(T value) const { std::fill_n(data, size(), value); }

  void SetIdentity() const {
    Fill(0);
    for (int i = 0; i < std::min(rows, columns); ++i) (*this)(i, i) = 1;
  }

  // Both leave the diagonal.
  void ClearAbove() const {
    for (int j = 0; j < columns; ++j) std::fill_n(&(*this)(0, j), std::min(j, rows), 0);
  }
  void ClearBelow() const {
    for (int j = 0; j < std::min(rows, columns); ++j) {
      std::fill_n(&(*this)(j + 1, j), rows - j - 1, 0);
    }
  }
};

enum class Contents : uint8_t { kFinite, kInfinite, kNan };

// The worst that the matrix has. LAPACK's iterations may not end on anything but finite numbers.
template <typename T>
Contents Inspect(Columns<T> matrix) {
  const auto* first = reinterpret_cast<const double*>(matrix.data);
  const auto* last = reinterpret_cast<const double*>(matrix.data + matrix.size());
  if (std::all_of(first, last, [](double x) { return std::isfinite(x); })) return Contents::kFinite;
  const bool nan = std::any_of(first, last, [](double x) { return std::isnan(x); });
  return nan ? Contents::kNan : Contents::kInfinite;
}

template <typename T>
constexpr T Nan() {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  return For<T>(kNan, Complex(kNan, kNan));
}

// Row-major elements of a launch's buffer.
struct Stored {
  Stored(const Argument& argument, ir::DType dtype, int64_t offset, int64_t row_stride)
      : data(Data(*argument.memory) + (argument.offset + offset) * SizeOf(dtype)),
        dtype(dtype),
        row_stride(row_stride) {}

  std::byte* data;
  ir::DType dtype;
  int64_t row_stride;
};

// For double and Complex. Only a real matrix may differ in kind from what is stored.
template <typename T>
void Load(const Stored& from, Columns<T> to);
template <typename T>
void Store(Columns<T> from, const Stored& to);

// Copies the problem's matrix into its workspace.
template <typename T>
Columns<T> LoadMatrix(const MatrixTask& task, const Problem& problem, Slot<T> slot) {
  const Columns<T> matrix = {slot.In(problem.own), task.rows, task.columns};
  Load({problem.args.operands[0], task.dtype, problem.index * matrix.size(), task.columns}, matrix);
  return matrix;
}

// Writes a problem's results, in order, to their places in the packed output.
class Results {
 public:
  Results(const Problem& problem, ir::DType dtype) : problem_(problem), dtype_(dtype) {}

  template <typename T>
  Results& Add(Columns<T> result) {
    const int64_t offset = start_ + problem_.index * result.size();
    Store(result, {problem_.args.output, dtype_, offset, result.columns});
    start_ += problem_.count * result.size();
    return *this;
  }

 private:
  const Problem& problem_;
  ir::DType dtype_;
  int64_t start_ = 0;
};

}  // namespace tensord::kernels::cpu
