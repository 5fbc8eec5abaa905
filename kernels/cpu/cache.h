// What the back end assumes about the processor's caches.
#pragma once

#include <cstdint>

namespace tensord::kernels::cpu {

inline constexpr int64_t kCacheLine = 64;
// An output of this size does not stay in cache, so it should not push the inputs out.
inline constexpr int64_t kStreamingBytes = 16 << 20;

}  // namespace tensord::kernels::cpu
