// Included once for each of Highway's targets.
#if defined(TENSORD_SQUARE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_SQUARE_INL_H
#undef TENSORD_SQUARE_INL_H
#else
#define TENSORD_SQUARE_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {

// A square whose rows are vectors. Every processor can interleave those of 16 bytes.
template <typename T, size_t... kLane>
HWY_INLINE void TransposeSquare(T* to, int64_t to_pitch, const T* from, int64_t from_pitch,
                                std::index_sequence<kLane...> /*lanes*/) {
  constexpr size_t kSide = sizeof...(kLane);
  using Row [[gnu::vector_size(kSide * sizeof(T))]] = T;
  Row rows[kSide];
  (std::memcpy(&rows[kLane], from + int64_t{kLane} * from_pitch, sizeof(Row)), ...);
#pragma GCC unroll 4
  for (size_t round = 1; round < kSide; round *= 2) {
    Row mixed[kSide];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      const Row a = rows[i], b = rows[i + kSide / 2];
      mixed[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSide)...);
      mixed[2 * i + 1] =
          __builtin_shufflevector(a, b, ((kLane + kSide) / 2 + kLane % 2 * kSide)...);
    }
    ((rows[kLane] = mixed[kLane]), ...);
  }
  (std::memcpy(to + int64_t{kLane} * to_pitch, &rows[kLane], sizeof(Row)), ...);
}

}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
