#pragma once

#include <memory>
#include <span>

#include "kernels/cuda/context.h"
#include "kernels/ir/dtype.h"

namespace tensord::kernels::cuda {

// One call of the library, with an algorithm for operands that are aligned and one for any.
class Gemm {
 public:
  // An axis, and its strides in the two operands and the result.
  struct Axis {
    int64_t side = 1;
    int64_t a = 0;
    int64_t b = 0;
    int64_t c = 0;
  };

  // As a Skeleton::kMatmul has it, with one batch axis. The result's rows are contiguous.
  struct Shape {
    Axis batch;
    Axis m;
    Axis n;
    Axis k;
    // It adds to what the result holds.
    bool accumulates = false;
    // As ir::Kernel::tf32.
    bool tf32 = false;
  };

  // The addresses of the workspace, the result and the two operands.
  using Addresses = std::span<const uint64_t>;

  // Null if the library cannot do it. The context must be current.
  static std::unique_ptr<Gemm> Fit(cublasLtHandle_t library, ir::DType dtype, const Shape& shape);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  // Calls with equal identities launch the same kernels.
  uint64_t identity(Addresses addresses) const { return AlgorithmFor(addresses).identity; }
  absl::Status Launch(Addresses addresses, CUstream stream) const;

 private:
  struct Matrix;
  struct Problem;

  struct Algorithm {
    cublasLtMatmulHeuristicResult_t choice = {};
    uint64_t identity = NewIdentity();
  };

  using Layout = Owned<cublasLtMatrixLayout_t>;

  Gemm(cublasLtHandle_t library, ir::DType dtype, bool accumulates)
      : library_(library), dtype_(dtype), accumulates_(accumulates) {}

  absl::Status Describe(const Problem& problem);
  absl::Status Describe(const Matrix& matrix, int32_t batch, Layout& layout) const;
  absl::Status Choose(const Problem& problem, uint32_t alignment, Algorithm& algorithm);
  const Algorithm& AlgorithmFor(Addresses addresses) const;

  cublasLtHandle_t library_;
  const ir::DType dtype_;
  const bool accumulates_;
  int64_t workspace_bytes_ = 0;
  Owned<cublasLtMatmulDesc_t> operation_{blas().cublasLtMatmulDescDestroy};
  Layout first_{blas().cublasLtMatrixLayoutDestroy};
  Layout second_{blas().cublasLtMatrixLayoutDestroy};
  Layout result_{blas().cublasLtMatrixLayoutDestroy};
  Algorithm aligned_;
  Algorithm unaligned_;
};

}  // namespace tensord::kernels::cuda
