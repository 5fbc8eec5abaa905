#pragma once

namespace tensord::kernels::cpu {

// Call this before BLAS or LAPACK. They then stay on the calling thread, and any number of threads
// may call them at once.
void PrepareOpenBlas();

}  // namespace tensord::kernels::cpu
