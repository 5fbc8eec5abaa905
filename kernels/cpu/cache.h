// What the back end assumes about the processor's caches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tensord::kernels::cpu {

inline constexpr int64_t kCacheLine = 64;
// An output of this size does not stay in cache, so it should not push the inputs out.
inline constexpr int64_t kStreamingBytes = 16 << 20;

// The calling thread's, until its next call. It starts a cache line.
inline std::byte* ThreadScratch(int64_t bytes) {
  struct alignas(kCacheLine) Line {
    std::byte bytes[kCacheLine];
  };
  thread_local std::vector<Line> scratch;
  if (std::ssize(scratch) * kCacheLine < bytes) scratch.resize(bytes / kCacheLine + 1);
  return reinterpret_cast<std::byte*>(scratch.data());
}

[[gnu::always_inline]] inline void Prefetch(const void* data, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(data) + at);
    asm volatile("");  // g++ deletes a loop that only prefetches.
  }
}

// For a loop that reads `bytes` at a time from memory. The processor's own prefetching starts
// afresh on every page.
[[gnu::always_inline]] inline void ReadAhead(const void* data, int64_t bytes) {
  constexpr int64_t kDistance = 2048;
  Prefetch(static_cast<const std::byte*>(data) + kDistance, bytes);
}

}  // namespace tensord::kernels::cpu
