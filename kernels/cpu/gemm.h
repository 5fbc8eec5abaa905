// One matrix product on one thread.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cpu/crew.h"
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

// It asks the crew whether to go on wherever a break changes no bits.
using GemmFunction = absl::Status (*)(const Gemm& gemm, Crew& crew);

GemmFunction FindGemm(ir::DType dtype);

}  // namespace tensord::kernels::cpu
