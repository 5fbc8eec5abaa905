#pragma once

namespace tensord::kernels::cpu {

// Call this before BLAS or LAPACK. They then stay on the calling thread, and any number of threads
// may call them at once.
void PrepareOpenBlas();

// While it lives, its thread reuses one of OpenBLAS's packing buffers. Taking one for each call
// needs a lock, which costs more than a small matrix does.
class PackingBufferLease {
 public:
  PackingBufferLease();
  PackingBufferLease(const PackingBufferLease&) = delete;
  PackingBufferLease& operator=(const PackingBufferLease&) = delete;
  ~PackingBufferLease();

  // Until the next call. OpenBLAS has only so many, so a thread must not yield with one.
  static void GiveBack();
};

}  // namespace tensord::kernels::cpu
