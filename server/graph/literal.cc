#include "server/graph/literal.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "server/graph/error.h"

namespace tensord::graph {
namespace {

using ir::Category;
using ir::DType;

// The narrowest signed or floating dtype of at least `size` bytes, or else float64.
DType AtLeast(Category category, int size) {
  const auto* found = std::ranges::find_if(ir::kDTypes, [&](const ir::DTypeInfo& info) {
    return info.category == category && info.size >= size;
  });
  return found == ir::kDTypes.end() ? DType::kFloat64 : found->dtype;
}

template <typename T, typename Number>
bool InRange(Number number) {
  if constexpr (!std::integral<T> || std::same_as<Number, bool>) {
    return true;
  } else if constexpr (std::integral<Number>) {
    return std::in_range<T>(number);
  } else {
    using Limits = std::numeric_limits<T>;
    return std::trunc(number) >= static_cast<double>(Limits::min()) &&
           number < std::ldexp(1.0, Limits::digits);
  }
}

}  // namespace

std::string ToString(const Literal& literal) {
  return std::visit([](auto number) { return fmt::format("{}", number); }, literal);
}

double ToDouble(const Literal& literal) {
  return std::visit([](auto number) { return static_cast<double>(number); }, literal);
}

bool Fits(const Literal& literal, DType dtype) {
  return ir::Dispatch(dtype, [&]<typename T>(T) {
    return std::visit([](auto number) { return InRange<T>(number); }, literal);
  });
}

uint64_t Encode(const Literal& literal, DType dtype) {
  if (!Fits(literal, dtype)) {
    Reject(ErrorKind::kOverflow, "{} does not fit in {}", ToString(literal), Name(dtype));
  }
  return ir::Dispatch(dtype, [&]<typename T>(T) {
    const T value = std::visit([](auto number) { return ir::Convert<T>(+number); }, literal);
    uint64_t bytes = 0;
    std::memcpy(&bytes, &value, sizeof value);
    return bytes;
  });
}

DType DefaultDType(const Literal& literal) {
  if (std::holds_alternative<bool>(literal)) return DType::kBool;
  if (IsFloat(literal)) return DType::kFloat32;
  return Fits(literal, DType::kInt64) ? DType::kInt64 : DType::kUInt64;
}

DType Promote(DType left, DType right) {
  if (Info(left).category > Info(right).category) std::swap(left, right);
  if (left == right || left == DType::kBool) return right;
  if (Info(left).category == Info(right).category) {
    if (SizeOf(left) == SizeOf(right)) return DType::kFloat32;  // The two 16-bit floats.
    return SizeOf(left) > SizeOf(right) ? left : right;
  }
  // Holding an integer in a dtype of another category takes twice its size.
  if (IsFloating(right)) {
    return SizeOf(right) > SizeOf(left) ? right : AtLeast(Category::kFloating, 2 * SizeOf(left));
  }
  return AtLeast(Category::kSigned, std::max(SizeOf(left), 2 * SizeOf(right)));
}

DType Promote(DType dtype, const Literal& literal) {
  if (IsFloat(literal)) return IsFloating(dtype) ? dtype : DType::kFloat64;
  return dtype == DType::kBool && !std::holds_alternative<bool>(literal) ? DType::kInt64 : dtype;
}

}  // namespace tensord::graph
