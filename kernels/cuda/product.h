#pragma once

#include <memory>
#include <vector>

#include "kernels/cuda/gemm.h"
#include "kernels/device.h"

namespace tensord::kernels::cuda {

// A Skeleton::kMatmul as calls of cuBLASLt: usually one, but one for each entry of the batch axes
// that a single stride cannot walk, and for each piece of a deep sum.
struct Product final : Schedule {
  struct Call {
    const Gemm* gemm;
    // In bytes, from the start of the result and of the two operands.
    int64_t c = 0;
    int64_t a = 0;
    int64_t b = 0;
  };

  // Null for a product that the library cannot do, or not well. The context must be current.
  static std::unique_ptr<Product> Fit(cublasLtHandle_t library, const ir::Kernel& kernel,
                                      const Geometry& geometry);

  std::vector<std::unique_ptr<Gemm>> gemms;
  // In order.
  std::vector<Call> calls;
};

}  // namespace tensord::kernels::cuda
