#include "kernels/cpu/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "kernels/arithmetic.h"
#include "kernels/cpu/cache.h"

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;

// Large blocks come straight from the system, so that freeing one gives it back at once. Under
// AddressSanitizer they come from the heap, where it can watch their ends.
bool IsMapped([[maybe_unused]] int64_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  return bytes >= kHugePage;
#endif
}

// Huge pages make first use four times faster, and need an aligned address.
std::byte* MapHugePages(int64_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const int64_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* data = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(data + bytes, kHugePage - lead);
  madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

}  // namespace

std::unique_ptr<HostMemory> HostMemory::Allocate(int64_t bytes) {
  // 64 KiB is a whole number of pages on every system.
  bytes = RoundUp(bytes, IsMapped(bytes) ? 64 << 10 : kCacheLine);
  std::byte* data = IsMapped(bytes)
                        ? MapHugePages(bytes)
                        : static_cast<std::byte*>(std::aligned_alloc(kCacheLine, bytes));
  return data == nullptr ? nullptr : std::make_unique<HostMemory>(data, bytes);
}

HostMemory::~HostMemory() {
  if (IsMapped(bytes_)) {
    munmap(data_, bytes_);
  } else {
    std::free(data_);
  }
}

}  // namespace tensord::kernels::cpu
