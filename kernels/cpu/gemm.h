// One matrix product on one thread.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/ir/dtype.h"

namespace tensord::kernels::cpu {

// Strides are in elements. One of the two is 1, and the other steps over a whole line.
struct Matrix {
  void* data;
  int64_t row_stride;
  int64_t column_stride;
};

// c[m, n] = a[m, k] b[k, n], with c row-major. Only k may be 0.
struct Gemm {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix a;
  Matrix b;
  Matrix c;
};

using GemmFunction = absl::Status (*)(const Gemm& gemm);

GemmFunction FindGemm(ir::DType dtype);

}  // namespace tensord::kernels::cpu
