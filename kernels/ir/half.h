// The two 16-bit float formats. They are for storage: arithmetic happens in float.
// The conversions have no branches that a compiler cannot turn into vector selects.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>

namespace tensord::ir {

struct Float16 {
  uint16_t bits;

  static Float16 Round(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t size = word & 0x7fffffff;
    // Adding 0.5 leaves a subnormal's bits, rounded, at the bottom of the mantissa.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ff;
    const uint32_t normal = (size - (112U << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
    uint32_t result = size < (113U << 23) ? subnormal : normal;
    result = size >= (143U << 23) ? 0x7c00 : result;
    result = size > 0x7f800000 ? 0x7e00 : result;
    return {static_cast<uint16_t>(result | ((word >> 16) & 0x8000))};
  }

  float Widen() const {
    const uint32_t size = bits & 0x7fffU;
    const auto subnormal =
        std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F);
    const uint32_t normal = (size << 13) + (size >= 0x7c00 ? 224U << 23 : 112U << 23);
    return std::bit_cast<float>((size < 0x400 ? subnormal : normal) | ((bits & 0x8000U) << 16));
  }
};

struct BFloat16 {
  uint16_t bits;

  static BFloat16 Round(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = word + 0x7fff + ((word >> 16) & 1);
    return {static_cast<uint16_t>((std::isnan(value) ? word | 0x400000 : rounded) >> 16)};
  }

  float Widen() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// These narrow so that a second rounding, to 16 bits, gives what one rounding would have.
inline float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const uint32_t overshot = std::abs(nearest) > std::abs(value) ? 1 : 0;
  const uint32_t inexact = nearest != value ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshot) | inexact);
}

template <std::integral T>
float RoundToOdd(T value) {
  if constexpr (sizeof(T) == 8) {
    // A double has no room for the low 11 bits of so large a number.
    const bool inexact = std::abs(static_cast<double>(value)) >= 0x1p53 && (value & 0x7ff) != 0;
    value = inexact ? (value & ~T{0x7ff}) | 0x800 : value;
  }
  return RoundToOdd(static_cast<double>(value));
}

}  // namespace tensord::ir
