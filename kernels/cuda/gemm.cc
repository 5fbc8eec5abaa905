// The library's matrices are column-major and ours are row-major, so it is asked for the transposed
// result: the product of our operands' transposes, in the other order.
#include "kernels/cuda/gemm.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

namespace tensord::kernels::cuda {
namespace {

using ir::DType;

constexpr int64_t kMostWorkspaceBytes = 32 << 20;
// What its fastest kernels ask of an address.
constexpr uint32_t kVectorAlignment = 16;

cudaDataType_t DataType(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::kFloat32 ? CUDA_R_32F : CUDA_R_64F;
}

// Only a FAST type lets the library round the operands.
cublasComputeType_t ComputeType(DType dtype, bool tf32) {
  if (dtype == DType::kFloat64) return CUBLAS_COMPUTE_64F;
  return dtype == DType::kFloat32 && tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

// The library checks the size of each attribute, so `value` must have its exact type.
absl::Status Set(const auto& set, auto handle, auto attribute, auto value) {
  return set(handle, attribute, &value, sizeof value);
}

}  // namespace

// A column-major matrix as it is stored, and whether the product takes its transpose.
struct Gemm::Matrix {
  // One of the strides is 1, or belongs to a side of 1.
  static Matrix Of(int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride,
                   int64_t batch_stride) {
    if ((rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows)) {
      return {rows, columns, columns == 1 ? rows : column_stride, CUBLAS_OP_N, batch_stride};
    }
    return {columns, rows, rows == 1 ? columns : row_stride, CUBLAS_OP_T, batch_stride};
  }

  int64_t rows;
  int64_t columns;
  int64_t leading;
  cublasOperation_t operation;
  int64_t batch_stride;
};

struct Gemm::Problem {
  Matrix first;
  Matrix second;
  Matrix result;
  int64_t batch;
  cublasComputeType_t compute;
};

std::unique_ptr<Gemm> Gemm::Fit(cublasLtHandle_t library, DType dtype, const Shape& shape) {
  const auto& [batch, m, n, k, accumulates, tf32] = shape;
  const Problem problem = {
      Matrix::Of(n.side, k.side, n.b, k.b, batch.b), Matrix::Of(k.side, m.side, k.a, m.a, batch.a),
      Matrix::Of(n.side, m.side, 1, m.c, batch.c), batch.side, ComputeType(dtype, tf32)};
  const int64_t largest = std::max({m.side, n.side, k.side, problem.first.leading,
                                    problem.second.leading, problem.result.leading});
  std::unique_ptr<Gemm> gemm(new Gemm(library, dtype, accumulates));
  const bool fits = largest <= std::numeric_limits<int32_t>::max() &&
                    gemm->Describe(problem).ok() &&
                    gemm->Choose(problem, kVectorAlignment, gemm->aligned_).ok() &&
                    gemm->Choose(problem, SizeOf(dtype), gemm->unaligned_).ok();
  return fits ? std::move(gemm) : nullptr;
}

absl::Status Gemm::Describe(const Problem& problem) {
  const BlasLt& lt = blas();
  const cudaDataType_t scale = dtype_ == DType::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
  TENSORD_TRY(lt.cublasLtMatmulDescCreate(operation_.out(), problem.compute, scale));
  const auto& set = lt.cublasLtMatmulDescSetAttribute;
  TENSORD_TRY(Set(set, *operation_, CUBLASLT_MATMUL_DESC_TRANSA, problem.first.operation));
  TENSORD_TRY(Set(set, *operation_, CUBLASLT_MATMUL_DESC_TRANSB, problem.second.operation));
  const auto batch = static_cast<int32_t>(problem.batch);
  TENSORD_TRY(Describe(problem.first, batch, first_));
  TENSORD_TRY(Describe(problem.second, batch, second_));
  return Describe(problem.result, batch, result_);
}

absl::Status Gemm::Describe(const Matrix& matrix, int32_t batch, Layout& layout) const {
  TENSORD_TRY(blas().cublasLtMatrixLayoutCreate(layout.out(), DataType(dtype_), matrix.rows,
                                                matrix.columns, matrix.leading));
  const auto& set = blas().cublasLtMatrixLayoutSetAttribute;
  TENSORD_TRY(Set(set, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch));
  return Set(set, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
}

absl::Status Gemm::Choose(const Problem& problem, uint32_t alignment, Algorithm& algorithm) {
  const BlasLt& lt = blas();
  Owned<cublasLtMatmulPreference_t> preference(lt.cublasLtMatmulPreferenceDestroy);
  TENSORD_TRY(lt.cublasLtMatmulPreferenceCreate(preference.out()));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    return Set(lt.cublasLtMatmulPreferenceSetAttribute, *preference, attribute, value);
  };

  int64_t operand_bytes = 0;
  for (const auto& [matrix, attribute] :
       {std::pair(&problem.first, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
        std::pair(&problem.second, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
        std::pair(&problem.result, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
        std::pair(&problem.result, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}) {
    const int64_t step = matrix->batch_stride * SizeOf(dtype_);
    TENSORD_TRY(prefer(attribute, static_cast<uint32_t>(std::gcd<int64_t>(alignment, step))));
    operand_bytes += matrix->rows * matrix->columns * problem.batch * SizeOf(dtype_);
  }
  // The workspace is charged to the client, so a small product gets a small one.
  const auto workspace = static_cast<uint64_t>(std::min(operand_bytes, kMostWorkspaceBytes));
  TENSORD_TRY(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace));
  // The other ways to split k add the parts up in the result's type, or in an order that varies.
  TENSORD_TRY(prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                     uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));

  int found = 0;
  TENSORD_TRY(lt.cublasLtMatmulAlgoGetHeuristic(library_, *operation_, *first_, *second_, *result_,
                                                *result_, *preference, 1, &algorithm.choice,
                                                &found));
  if (found == 0) return absl::NotFoundError("no algorithm");
  workspace_bytes_ =
      std::max(workspace_bytes_, static_cast<int64_t>(algorithm.choice.workspaceSize));
  return ToStatus(algorithm.choice.state, "the heuristic");
}

const Gemm::Algorithm& Gemm::AlgorithmFor(Addresses addresses) const {
  return (addresses[1] | addresses[2] | addresses[3]) % kVectorAlignment == 0 ? aligned_
                                                                              : unaligned_;
}

absl::Status Gemm::Launch(Addresses addresses, CUstream stream) const {
  const auto scale = [&](bool one) -> const void* {
    static constexpr float kFloats[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    if (dtype_ == DType::kFloat64) return &kDoubles[one ? 1 : 0];
    return &kFloats[one ? 1 : 0];
  };
  const auto at = [&](size_t i) { return std::bit_cast<void*>(addresses[i]); };
  return blas().cublasLtMatmul(library_, *operation_, scale(true), at(3), *first_, at(2), *second_,
                               scale(accumulates_), at(1), *result_, at(1), *result_,
                               &AlgorithmFor(addresses).choice.algo, at(0), workspace_bytes_,
                               stream);
}

}  // namespace tensord::kernels::cuda
