#include "kernels/cpu/openblas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>

#include <mutex>
#include <utility>

namespace tensord::kernels::cpu {
namespace {

constinit std::mutex buffers_mutex;
thread_local bool has_lease = false;
thread_local void* leased_buffer = nullptr;

// The library's own definition of a function that this file replaces.
template <typename Function>
Function* Original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

void PrepareOpenBlas() {
  [[maybe_unused]] static const bool kSingleThreaded = (openblas_set_num_threads(1), true);
}

// The dynamic linker binds the libraries' calls of these to the program's definitions.
extern "C" {

// Debian's serial build hands out its packing buffers without a lock. Two threads could get the
// same one, and with it wrong results.
void* blas_memory_alloc(int position) {
  if (leased_buffer != nullptr) return std::exchange(leased_buffer, nullptr);
  static const auto kAllocate = Original<void*(int)>("blas_memory_alloc");
  const std::lock_guard lock(buffers_mutex);
  return kAllocate(position);
}

void blas_memory_free(void* buffer) {
  if (has_lease) std::swap(buffer, leased_buffer);
  if (buffer == nullptr) return;
  static const auto kFree = Original<void(void*)>("blas_memory_free");
  const std::lock_guard lock(buffers_mutex);
  kFree(buffer);
}

// LAPACK would complain on standard output of a number that overflowed to NaN inside it.
void xerbla_(const char* /*routine*/, const blasint* /*argument*/, size_t /*length*/) {}

// The threaded build has 60 KiB of thread-local data, which glibc takes out of every thread's
// stack. That is most of what the metrics server asks for.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
int pthread_attr_setstacksize(pthread_attr_t* attributes, size_t bytes) {
  static const auto kSet = Original<int(pthread_attr_t*, size_t)>("pthread_attr_setstacksize");
  return kSet(attributes, bytes + (size_t{256} << 10));
}

}  // extern "C"

PackingBufferLease::PackingBufferLease() { has_lease = true; }

PackingBufferLease::~PackingBufferLease() {
  GiveBack();
  has_lease = false;
}

// Under a lease, freeing trades the buffer for the one that the thread keeps.
void PackingBufferLease::GiveBack() { blas_memory_free(nullptr); }

}  // namespace tensord::kernels::cpu
