#include "tensord/types.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <random>

#include "client/cpp/formatting.h"
#include "client/cpp/reject.h"
#include "tensord/tensor.h"

namespace tensord {
namespace {

using client::Reject;

constexpr size_t kMaxRank = 32;
constexpr int64_t kMaxElements = int64_t{1} << 48;

constexpr auto kDTypeNames = std::to_array<std::string_view>(
    {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
     "bfloat16", "float32", "float64", "complex64", "complex128"});
constexpr auto kDTypeSizes = std::to_array<size_t>({1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16});

constexpr auto kCodeNames = std::to_array<std::string_view>(
    {"CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
     "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE",
     "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"});

size_t PositionOf(DType dtype) {
  const size_t position = static_cast<size_t>(dtype) - 1;
  if (position >= kDTypeNames.size()) {
    Reject(ErrorKind::kType, "this SDK knows no dtype number {}", static_cast<int>(dtype));
  }
  return position;
}

}  // namespace

std::string_view Name(ErrorCode code) {
  const size_t position = static_cast<size_t>(code) - 1;
  return position < kCodeNames.size() ? kCodeNames[position] : "UNKNOWN";
}

std::string_view Name(DType dtype) { return kDTypeNames[PositionOf(dtype)]; }
size_t SizeOf(DType dtype) { return kDTypeSizes[PositionOf(dtype)]; }

DType ParseDType(std::string_view name) {
  const auto* found = std::ranges::find(kDTypeNames, name);
  if (found == kDTypeNames.end()) {
    Reject(ErrorKind::kType, "{:?} is not a dtype; those are {}", name,
           fmt::join(kDTypeNames, ", "));
  }
  return static_cast<DType>(found - kDTypeNames.begin() + 1);
}

bool TensorType::has_unknown_side() const { return std::ranges::count(shape, kUnknownSide) > 0; }

int64_t TensorType::size() const {
  if (shape.size() > kMaxRank) {
    Reject(ErrorKind::kValue, "a shape has {} axes; the limit is {}", shape.size(), kMaxRank);
  }
  // A side of 0 excuses no other: reducing it away would bring them back.
  int64_t count = 1;
  for (const int64_t side : shape) {
    if (side < 0) Reject(ErrorKind::kValue, "shape {} has a negative side", ToString(shape));
    if (__builtin_mul_overflow(count, std::max<int64_t>(side, 1), &count) || count > kMaxElements) {
      Reject(ErrorKind::kValue, "shape {} is too large; the limit is 2^48 elements",
             ToString(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

std::string ToString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string ToString(const TensorType& type) {
  return fmt::format("{}{}", Name(type.dtype), client::FormatSides(type.shape));
}

std::string client::FormatSides(const Shape& shape) {
  std::vector<std::string> sides;
  sides.reserve(shape.size());
  for (const int64_t side : shape)
    sides.push_back(side == kUnknownSide ? "?" : std::to_string(side));
  return fmt::format("[{}]", fmt::join(sides, ","));
}

std::string ToString(const Scalar& scalar) {
  return std::visit([](auto number) { return client::FormatNumber(number); }, scalar.value());
}

void Scalar::ThrowUnfit(DType dtype) const {
  if (std::holds_alternative<std::complex<double>>(value_)) {
    Reject(ErrorKind::kType, "cannot read {} as {}: take its Real, Imag or Abs first",
           ToString(*this), Name(dtype));
  }
  if (std::holds_alternative<double>(value_)) {
    Reject(ErrorKind::kType, "cannot read the float {} as {}: cast it first", ToString(*this),
           Name(dtype));
  }
  Reject(ErrorKind::kOverflow, "{} does not fit in {}", ToString(*this), Name(dtype));
}

uint64_t client::RandomSeed() {
  thread_local std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace tensord
