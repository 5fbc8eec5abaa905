// Dtypes, shapes, and the plain values that ops take.
#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace tensord {

// With the protocol's numbers.
enum class DType : uint8_t {
  kBool = 1,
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

// Such as "float32".
std::string_view Name(DType dtype);
DType ParseDType(std::string_view name);
size_t SizeOf(DType dtype);

constexpr bool IsInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
constexpr bool IsFloating(DType dtype) {
  return dtype >= DType::kFloat16 && dtype <= DType::kFloat64;
}
constexpr bool IsComplex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

template <typename T>
concept ComplexElement =
    std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

// A C++ type that has a dtype. The 16-bit floats have none, and travel as bytes.
template <typename T>
concept Element = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || ComplexElement<T>;

template <Element T>
constexpr DType DTypeOf() {
  if (std::same_as<T, bool>) return DType::kBool;
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  if (ComplexElement<T>) return sizeof(T) == 8 ? DType::kComplex64 : DType::kComplex128;
  const DType narrowest = std::is_signed_v<T> ? DType::kInt8 : DType::kUInt8;
  const int doublings = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
  return static_cast<DType>(static_cast<int>(narrowest) + doublings);
}

using Shape = std::vector<int64_t>;

// A side that depends on data, until the op that makes it has run.
inline constexpr int64_t kUnknownSide = -1;

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape = {};

  bool has_unknown_side() const;

  // These throw for a negative or unknown side, more than 32 axes or more than 2^48 elements.
  int64_t size() const;
  size_t nbytes() const { return static_cast<size_t>(size()) * SizeOf(dtype); }

  bool operator==(const TensorType&) const = default;
};

// Such as "[4,8]", "float32[4,8]" and, with an unknown side, "float32[?,8]".
std::string ToString(const Shape& shape);
std::string ToString(const TensorType& type);

// A boolean, an integer, a float or a complex number, of no particular width.
class Scalar {
 public:
  // Holds a uint64_t only from 2^63 up.
  using Variant = std::variant<bool, int64_t, uint64_t, double, std::complex<double>>;

  template <Element T>
  Scalar(T number) {  // NOLINT(google-explicit-constructor)
    if constexpr (std::same_as<T, bool>) {
      value_ = number;
    } else if constexpr (std::floating_point<T>) {
      value_ = static_cast<double>(number);
    } else if constexpr (ComplexElement<T>) {
      value_ = std::complex<double>(number);
    } else if (std::in_range<int64_t>(+number)) {
      value_ = static_cast<int64_t>(number);
    } else {
      value_ = static_cast<uint64_t>(number);
    }
  }

  const Variant& value() const { return value_; }

  // A number converts to its own kind or a later one of integer, float and complex. A bool or an
  // integer T must hold it.
  template <Element T>
  T As() const {
    const auto convert = [&]<typename From>(From number) -> T {
      if constexpr (ComplexElement<T>) {
        return T(std::complex<double>(number));
      } else if constexpr (ComplexElement<From> ||
                           (std::integral<T> && std::floating_point<From>)) {
        ThrowUnfit(DTypeOf<T>());
      } else {
        if constexpr (std::integral<T>) {
          using Limits = std::numeric_limits<T>;
          if (std::cmp_less(+number, +Limits::min()) || std::cmp_greater(+number, +Limits::max())) {
            ThrowUnfit(DTypeOf<T>());
          }
        }
        return static_cast<T>(number);
      }
    };
    return std::visit(convert, value_);
  }

  bool operator==(const Scalar&) const = default;

 private:
  [[noreturn]] void ThrowUnfit(DType dtype) const;

  Variant value_;
};

// Such as "true", "2.5" and "1-2j".
std::string ToString(const Scalar& scalar);

namespace client {
struct Value;
}

// Ops that the daemon keeps, from `Session::Define`. It is freed with its last copy.
class Program {
 public:
  bool operator==(const Program&) const = default;

 private:
  friend struct client::Value;

  std::shared_ptr<const client::Value> value_;
};

// An op's attributes by name, as in {{"axis", 0}, {"shape", Shape{2, 3}}, {"side", "left"}}.
using Attribute = std::variant<Scalar, Shape, DType, std::string, Program>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// A list that may be left out. Takes `0` and `{0, 1}`; `{}` leaves it out, and `Shape{}` is empty.
struct OptionalInts {
  OptionalInts() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  OptionalInts(int64_t value) : values(Shape{value}) {}
  OptionalInts(std::initializer_list<int64_t> list) : values(list) {}
  OptionalInts(Shape list) : values(std::move(list)) {}
  // NOLINTEND(google-explicit-constructor)

  std::optional<Shape> values;
};

}  // namespace tensord
