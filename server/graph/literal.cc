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

template <typename Visitor>
auto VisitReal(Visitor visit, const Literal& literal) {
  if (IsComplex(literal)) {
    Reject(ErrorKind::kType, "{} is complex, where a real number is needed", ToString(literal));
  }
  if (const auto* flag = std::get_if<bool>(&literal)) return visit(*flag);
  if (const auto* number = std::get_if<int64_t>(&literal)) return visit(*number);
  if (const auto* number = std::get_if<uint64_t>(&literal)) return visit(*number);
  return visit(std::get<double>(literal));
}

}  // namespace

std::string ToString(const Literal& literal) {
  if (const auto* number = std::get_if<std::complex<double>>(&literal)) {
    return fmt::format("({}{:+}j)", number->real(), number->imag());
  }
  return VisitReal([](auto number) { return fmt::format("{}", number); }, literal);
}

double ToDouble(const Literal& literal) {
  return VisitReal([](auto number) { return static_cast<double>(number); }, literal);
}

std::complex<double> ToComplex(const Literal& literal) {
  return IsComplex(literal) ? std::get<std::complex<double>>(literal) : ToDouble(literal);
}

bool Fits(const Literal& literal, DType dtype) {
  if (!IsInteger(dtype)) return true;
  return ir::Dispatch(dtype, [&]<typename T>(T) {
    return VisitReal([](auto number) { return InRange<T>(number); }, literal);
  });
}

uint64_t Encode(const Literal& literal, DType dtype) {
  if (IsComplex(literal) && dtype == DType::kBool) return ToComplex(literal) != 0.0 ? 1 : 0;
  if (!Fits(literal, dtype)) {
    Reject(ErrorKind::kOverflow, "{} does not fit in {}", ToString(literal), Name(dtype));
  }
  return ir::Dispatch(dtype, [&]<typename T>(T) {
    const T value = VisitReal([](auto number) { return ir::Convert<T>(+number); }, literal);
    uint64_t bytes = 0;
    std::memcpy(&bytes, &value, sizeof value);
    return bytes;
  });
}

DType DefaultDType(const Literal& literal) {
  if (std::holds_alternative<bool>(literal)) return DType::kBool;
  if (IsFloat(literal)) return DType::kFloat32;
  if (IsComplex(literal)) return DType::kComplex64;
  return Fits(literal, DType::kInt64) ? DType::kInt64 : DType::kUInt64;
}

DType Promote(DType left, DType right) {
  if (Info(left).category > Info(right).category) std::swap(left, right);
  if (left == right || left == DType::kBool) return right;
  if (ir::IsComplex(right)) return ComplexOf(Promote(PartOf(left), PartOf(right)));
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
  if (IsComplex(literal)) return ComplexOf(Promote(dtype, Literal(0.0)));
  if (IsFloat(literal)) return IsInexact(dtype) ? dtype : DType::kFloat64;
  return dtype == DType::kBool && !std::holds_alternative<bool>(literal) ? DType::kInt64 : dtype;
}

}  // namespace tensord::graph
