#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "kernels/ir/check.h"
#include "kernels/ir/half.h"

namespace tensord::ir {

// In the order of the protocol's enum.
enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

enum class Category : uint8_t { kBool, kSigned, kUnsigned, kFloating, kComplex };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  Category category;
  int size;
};

inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {DType::kBool, "bool", Category::kBool, 1},
    {DType::kInt8, "int8", Category::kSigned, 1},
    {DType::kInt16, "int16", Category::kSigned, 2},
    {DType::kInt32, "int32", Category::kSigned, 4},
    {DType::kInt64, "int64", Category::kSigned, 8},
    {DType::kUInt8, "uint8", Category::kUnsigned, 1},
    {DType::kUInt16, "uint16", Category::kUnsigned, 2},
    {DType::kUInt32, "uint32", Category::kUnsigned, 4},
    {DType::kUInt64, "uint64", Category::kUnsigned, 8},
    {DType::kFloat16, "float16", Category::kFloating, 2},
    {DType::kBFloat16, "bfloat16", Category::kFloating, 2},
    {DType::kFloat32, "float32", Category::kFloating, 4},
    {DType::kFloat64, "float64", Category::kFloating, 8},
    {DType::kComplex64, "complex64", Category::kComplex, 8},
    {DType::kComplex128, "complex128", Category::kComplex, 16},
});

constexpr const DTypeInfo& Info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::string_view Name(DType dtype) { return Info(dtype).name; }
constexpr int SizeOf(DType dtype) { return Info(dtype).size; }
constexpr bool IsSigned(DType dtype) { return Info(dtype).category == Category::kSigned; }
constexpr bool IsUnsigned(DType dtype) { return Info(dtype).category == Category::kUnsigned; }
constexpr bool IsInteger(DType dtype) { return IsSigned(dtype) || IsUnsigned(dtype); }
constexpr bool IsFloating(DType dtype) { return Info(dtype).category == Category::kFloating; }
constexpr bool IsHalf(DType dtype) { return IsFloating(dtype) && SizeOf(dtype) == 2; }
constexpr bool IsComplex(DType dtype) { return Info(dtype).category == Category::kComplex; }
constexpr bool IsInexact(DType dtype) { return IsFloating(dtype) || IsComplex(dtype); }

// The dtype of a complex number's parts; any other as it is.
constexpr DType PartOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// The narrowest complex dtype that holds a floating or complex one.
constexpr DType ComplexOf(DType dtype) {
  return PartOf(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

// The unsigned integers of `size` bytes, up to 8.
constexpr DType UnsignedOfSize(int size) {
  if (size == 1) return DType::kUInt8;
  if (size == 2) return DType::kUInt16;
  return size == 4 ? DType::kUInt32 : DType::kUInt64;
}

// A stored boolean: 0 or 1. Unlike `bool`, compilers vectorise it.
enum class Bool : uint8_t {};

template <typename T>
concept Half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

// Calls `visit` with a zero of the C++ type that stores `dtype`, which is not complex.
template <typename Visitor>
auto Dispatch(DType dtype, Visitor visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit(Bool{});
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUInt8: return visit(uint8_t{});
    case DType::kUInt16: return visit(uint16_t{});
    case DType::kUInt32: return visit(uint32_t{});
    case DType::kUInt64: return visit(uint64_t{});
    case DType::kFloat16: return visit(Float16{});
    case DType::kBFloat16: return visit(BFloat16{});
    case DType::kFloat32: return visit(float{});
    default: TENSORD_CHECK(dtype == DType::kFloat64);
  }
  // clang-format on
  return visit(double{});
}

// The same with an unsigned integer of `size` bytes, for what only moves or wraps bits.
template <typename Visitor>
auto DispatchSize(int size, Visitor visit) {
  if (size == 1) return visit(uint8_t{});
  if (size == 2) return visit(uint16_t{});
  return size == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

// The meaning of a cast. Integers wrap; floats saturate to integers, with NaN as 0.
template <typename To, typename From>
[[gnu::always_inline]] inline To Convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (std::same_as<From, Bool>) {
    return Convert<To>(static_cast<uint8_t>(value));
  } else if constexpr (Half<From>) {
    return Convert<To>(value.Widen());
  } else if constexpr (std::same_as<To, Bool>) {
    return static_cast<Bool>(value != 0);
  } else if constexpr (Half<To> && (std::same_as<From, float> || sizeof(From) <= 2)) {
    return To::Round(static_cast<float>(value));
  } else if constexpr (Half<To>) {
    return To::Round(RoundToOdd(value));
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    using Limits = std::numeric_limits<To>;
    const bool low = value <= static_cast<From>(Limits::min());
    const bool high = value >= static_cast<From>(Limits::max());
    const auto inside = static_cast<To>(low || high || std::isnan(value) ? From{0} : value);
    return low ? Limits::min() : high ? Limits::max() : inside;
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
  }
}

}  // namespace tensord::ir
