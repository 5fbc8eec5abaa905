// The libraries run single-threaded: their own threads would change the bits with the core count.
#include "kernels/cpu/gemm.h"

#include <cblas.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/loops/scalar_ops.h"
#include "kernels/cpu/openblas.h"

namespace tensord::kernels::cpu {
namespace {

// A matrix as BLAS takes it. A side of 1 may come with any stride.
struct BlasLayout {
  BlasLayout(const Matrix& matrix, int64_t rows, int64_t columns)
      : transposed(columns > 1 && matrix.column_stride != 1),
        leading(transposed ? std::max(matrix.column_stride, rows)
                           : std::max(matrix.row_stride, columns)) {}

  bool transposed;
  int64_t leading;
};

// For integers, and for products too small to repay a library call.
template <typename T>
absl::Status PlainGemm(const Gemm& gemm, Crew& crew) {
  using Sum = std::conditional_t<std::floating_point<T>, double, decltype(Wrapping(T{}))>;
  constexpr int64_t kWidth = 256;
  constexpr int64_t kLongRow = 4096;
  const auto* a = static_cast<const T*>(gemm.a.data);
  const auto* b = static_cast<const T*>(gemm.b.data);
  for (int64_t first = 0; first < gemm.n; first += kWidth) {
    const int64_t width = std::min(kWidth, gemm.n - first);
    for (int64_t i = 0; i < gemm.m; ++i) {
      if (gemm.k * width >= kLongRow && !crew.ShouldGoOn()) return absl::OkStatus();
      Sum sums[kWidth];
      std::fill_n(sums, width, 0);
      for (int64_t p = 0; p < gemm.k; ++p) {
        const Sum scale = a[i * gemm.a.row_stride + p * gemm.a.column_stride];
        const T* line = b + p * gemm.b.row_stride + first * gemm.b.column_stride;
        for (int64_t j = 0; j < width; ++j) sums[j] += scale * line[j * gemm.b.column_stride];
      }
      std::copy_n(sums, width, static_cast<T*>(gemm.c.data) + i * gemm.c.row_stride + first);
    }
  }
  return absl::OkStatus();
}

bool IsTiny(const Gemm& gemm) { return gemm.m * gemm.n * gemm.k <= 128; }

// True if it is a matrix times a vector, both dense along k, and has now been done.
bool RunAsDots(const Gemm& gemm, ir::DType dtype) {
  const auto& [m, n, k, a, b, c] = gemm;
  if (std::min(m, n) > 1 || a.column_stride != 1 || b.row_stride != 1) return false;
  ComputeDots(m == 1 ? Dots{n, k, b.data, b.column_stride, a.data, c.data, 1}
                     : Dots{m, k, a.data, a.row_stride, b.data, c.data, c.row_stride},
              dtype);
  return true;
}

absl::Status ShortFloat32Gemm(const Gemm& gemm, Crew& crew) {
  if (IsTiny(gemm)) return PlainGemm<float>(gemm, crew);
  if (RunAsDots(gemm, ir::DType::kFloat32)) return absl::OkStatus();
  const BlasLayout a(gemm.a, gemm.m, gemm.k);
  const BlasLayout b(gemm.b, gemm.k, gemm.n);
  omp_set_num_threads(1);  // For this thread alone.
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', gemm.m, gemm.n, gemm.k, 1,
                 static_cast<float*>(gemm.a.data), a.leading, static_cast<float*>(gemm.b.data),
                 b.leading, 0, static_cast<float*>(gemm.c.data), gemm.c.row_stride);
  if (status == dnnl_success) return absl::OkStatus();
  return status == dnnl_out_of_memory ? absl::ResourceExhaustedError("oneDNN ran out of memory")
                                      : absl::InternalError("oneDNN refused a product");
}

// A float32 running sum of millions of terms is off by a percent, so a long k is cut into pieces
// that add up in double.
absl::Status Float32Gemm(const Gemm& gemm, Crew& crew) {
  constexpr int64_t kPiece = 4096;
  if (gemm.k <= kPiece) return ShortFloat32Gemm(gemm, crew);
  const auto each_result = [&](auto visit) {
    for (int64_t i = 0; i < gemm.m; ++i) {
      float* row = static_cast<float*>(gemm.c.data) + i * gemm.c.row_stride;
      for (int64_t j = 0; j < gemm.n; ++j) visit(row[j], i * gemm.n + j);
    }
  };
  std::vector<double> sums(gemm.m * gemm.n);
  for (int64_t first = 0; first < gemm.k && crew.ShouldGoOn(); first += kPiece) {
    Gemm piece = gemm;
    piece.k = std::min(kPiece, gemm.k - first);
    piece.a.data = static_cast<float*>(gemm.a.data) + first * gemm.a.column_stride;
    piece.b.data = static_cast<float*>(gemm.b.data) + first * gemm.b.row_stride;
    if (absl::Status status = ShortFloat32Gemm(piece, crew); !status.ok()) return status;
    each_result([&](float result, int64_t at) { sums[at] += result; });
  }
  each_result([&](float& result, int64_t at) { result = static_cast<float>(sums[at]); });
  return absl::OkStatus();
}

absl::Status Float64Gemm(const Gemm& gemm, Crew& crew) {
  const BlasLayout a(gemm.a, gemm.m, gemm.k);
  const BlasLayout b(gemm.b, gemm.k, gemm.n);
  const int64_t largest = std::max({gemm.k, a.leading, b.leading, gemm.c.row_stride});
  if (IsTiny(gemm) || largest > std::numeric_limits<blasint>::max())
    return PlainGemm<double>(gemm, crew);
  if (RunAsDots(gemm, ir::DType::kFloat64)) return absl::OkStatus();
  cblas_dgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
              b.transposed ? CblasTrans : CblasNoTrans, gemm.m, gemm.n, gemm.k, 1,
              static_cast<double*>(gemm.a.data), a.leading, static_cast<double*>(gemm.b.data),
              b.leading, 0, static_cast<double*>(gemm.c.data), gemm.c.row_stride);
  return absl::OkStatus();
}

}  // namespace

GemmFunction FindGemm(ir::DType dtype) {
  if (dtype == ir::DType::kFloat32) return Float32Gemm;
  if (dtype == ir::DType::kFloat64) {
    PrepareOpenBlas();
    return Float64Gemm;
  }
  // Wrapping products ignore signs.
  return ir::DispatchSize(SizeOf(dtype),
                          []<typename T>(T) -> GemmFunction { return PlainGemm<T>; });
}

}  // namespace tensord::kernels::cpu
