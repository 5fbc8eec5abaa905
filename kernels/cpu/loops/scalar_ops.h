// The exact scalar ops, one element at a time, written so that a compiler can vectorise them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "kernels/ir/dtype.h"
#include "kernels/ir/scalar.h"

namespace tensord::kernels::cpu {

// Arithmetic on the result wraps where the original's would be undefined.
template <typename T>
[[gnu::always_inline]] inline auto Wrapping(T x) {
  if constexpr (std::integral<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(+x);
  } else {
    return x;
  }
}

template <typename T>
[[gnu::always_inline]] inline bool IsNan(T x) {
  if constexpr (std::floating_point<T>) return std::isnan(x);
  return false;
}

template <typename T>
struct Division {
  T quotient;
  T remainder;
};

template <std::integral T>
Division<T> FloorDivide(T a, T b) {
  if (b == 0) return {0, 0};
  if constexpr (std::signed_integral<T>) {
    if (b == -1) return {static_cast<T>(-Wrapping(a)), 0};
    if (a % b != 0 && (a < 0) != (b < 0)) {
      return {static_cast<T>(a / b - 1), static_cast<T>(a % b + b)};
    }
  }
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

// Python's rule, which keeps a = quotient * b + remainder even where a / b rounds to an integer.
template <std::floating_point T>
Division<T> FloorDivide(T a, T b) {
  const T truncated = std::fmod(a, b);
  if (b == 0) return {a / b, truncated};
  const bool crosses = truncated != 0 && (truncated < 0) != (b < 0);
  const T near_whole = (a - truncated) / b - (crosses ? 1 : 0);
  const T floor = std::floor(near_whole);
  const T quotient = near_whole - floor > T{0.5} ? floor + 1 : floor;
  const T remainder = crosses ? truncated + b : truncated;
  return {near_whole == 0 ? std::copysign(T{0}, a / b) : quotient,
          truncated == 0 ? std::copysign(T{0}, b) : remainder};
}

template <std::integral T>
T IntegerPower(T base, T exponent) {
  if constexpr (std::signed_integral<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  decltype(Wrapping(base)) result = 1;
  auto square = Wrapping(base);
  for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return static_cast<T>(result);
}

template <std::unsigned_integral T>
[[gnu::always_inline]] inline T ShiftLeft(T x, T count) {
  return count < 8 * sizeof(T) ? static_cast<T>(Wrapping(x) << count) : T{0};
}

template <std::integral T>
[[gnu::always_inline]] inline T ShiftRight(T x, T count) {
  using Count = std::make_unsigned_t<T>;
  constexpr Count kLast = 8 * sizeof(T) - 1;
  const auto shifted = static_cast<T>(x >> std::min(static_cast<Count>(count), kLast));
  return std::signed_integral<T> || static_cast<Count>(count) <= kLast ? shifted : T{0};
}

// The first 64 bits of Philox4x32-10. Its words stay in 64-bit lanes, as their products must.
[[gnu::always_inline]] inline uint64_t Philox(uint64_t key, uint64_t counter) {
  const auto low = [](uint64_t x) { return x & 0xffffffff; };
  std::array<uint64_t, 4> words = {counter, counter >> 32, 0, 0};
#pragma GCC unroll 10
  for (uint64_t round = 0; round < 10; ++round) {
    const uint64_t first = low(words[0]) * 0xd2511f53;
    const uint64_t second = low(words[2]) * 0xcd9e8d57;
    words = {(second >> 32) ^ words[1] ^ (key + round * 0x9e3779b9), second,
             (first >> 32) ^ words[3] ^ ((key >> 32) + round * 0xbb67ae85), first};
  }
  return low(words[0]) | words[1] << 32;
}

template <ir::ScalarOp kOp, typename T>
[[gnu::always_inline]] inline T Apply(T x) {
  using enum ir::ScalarOp;
  if constexpr (kOp == kNegate) return static_cast<T>(-Wrapping(x));
  if constexpr (kOp == kAbs && std::floating_point<T>) return std::abs(x);
  if constexpr (kOp == kAbs && std::integral<T>) return x < 0 ? Apply<kNegate>(x) : x;
  if constexpr (kOp == kNot) return static_cast<T>(~x);
  if constexpr (kOp == kFloor) return std::floor(x);
  if constexpr (kOp == kCeil) return std::ceil(x);
  if constexpr (kOp == kTrunc) return std::trunc(x);
  if constexpr (kOp == kRound) return std::nearbyint(x);
}

template <ir::ScalarOp kOp, typename T>
[[gnu::always_inline]] inline auto Apply(T a, T b) {
  using enum ir::ScalarOp;
  if constexpr (kOp == kAdd) return static_cast<T>(Wrapping(a) + Wrapping(b));
  if constexpr (kOp == kSubtract) return static_cast<T>(Wrapping(a) - Wrapping(b));
  if constexpr (kOp == kMultiply) return static_cast<T>(Wrapping(a) * Wrapping(b));
  if constexpr (kOp == kFloorDivide) return FloorDivide(a, b).quotient;
  if constexpr (kOp == kRemainder) return FloorDivide(a, b).remainder;
  if constexpr (kOp == kPower) return IntegerPower(a, b);
  if constexpr (kOp == kMaximum) return a > b || IsNan(a) ? a : b;
  if constexpr (kOp == kMinimum) return a < b || IsNan(a) ? a : b;
  if constexpr (kOp == kAnd) return static_cast<T>(a & b);
  if constexpr (kOp == kOr) return static_cast<T>(a | b);
  if constexpr (kOp == kXor) return static_cast<T>(a ^ b);
  if constexpr (kOp == kShiftLeft) return ShiftLeft(a, b);
  if constexpr (kOp == kShiftRight) return ShiftRight(a, b);
  if constexpr (kOp == kEqual) return static_cast<uint8_t>(a == b);
  if constexpr (kOp == kNotEqual) return static_cast<uint8_t>(a != b);
  if constexpr (kOp == kLess) return static_cast<uint8_t>(a < b);
  if constexpr (kOp == kLessEqual) return static_cast<uint8_t>(a <= b);
  if constexpr (kOp == kPhilox) return Philox(a, b);
}

// As ir::Dispatch, for the dtypes that have arithmetic. Booleans count as uint8.
template <typename Visitor>
auto DispatchNumber(ir::DType dtype, Visitor visit) {
  return ir::Dispatch(dtype, [&]<typename T>(T zero) {
    if constexpr (std::is_arithmetic_v<T>) {
      return visit(zero);
    } else if constexpr (ir::Half<T>) {
      return decltype(visit(float{})){};
    } else {
      return visit(uint8_t{});
    }
  });
}

}  // namespace tensord::kernels::cpu
