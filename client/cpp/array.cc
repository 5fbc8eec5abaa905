#include "tensord/array.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <new>

#include "client/cpp/formatting.h"
#include "client/cpp/reject.h"

namespace tensord {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are sent as they lie");

template <typename T>
T Read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// Faulting in small pages would take as long as the download that fills them.
void PreferHugePages(std::span<std::byte> bytes) {
  constexpr size_t kHugePage = 2 << 20;
  void* start = bytes.data();
  size_t size = bytes.size();
  if (std::align(kHugePage, kHugePage, start, size) != nullptr) madvise(start, size, MADV_HUGEPAGE);
}

double FromFloat16(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  double size = std::ldexp(fraction + 0x400, exponent - 25);
  if (exponent == 0) size = std::ldexp(fraction, -24);
  if (exponent == 0x1f) size = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

std::string Format(const Array& array, int64_t position) {
  const Scalar element = array.At(position);
  // A narrow float printed as a double would show digits that it does not have.
  if (array.dtype() == DType::kComplex64) {
    return client::FormatNumber(element.As<std::complex<float>>());
  }
  const bool narrow = IsFloating(array.dtype()) && array.dtype() != DType::kFloat64;
  return narrow ? client::FormatNumber(element.As<float>()) : ToString(element);
}

void Print(const Array& array, size_t axis, int64_t& position, std::string& text) {
  const Shape& shape = array.shape();
  if (axis == shape.size()) {
    text += Format(array, position++);
    return;
  }
  const std::string gap = axis + 1 == shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < shape[axis]; ++i) {
    if (i > 0) text += gap;
    Print(array, axis + 1, position, text);
  }
  text += ']';
}

}  // namespace

Array::Array(TensorType type)
    : type_(std::move(type)),
      nbytes_(type_.nbytes()),
      data_(new (std::nothrow) std::byte[nbytes_]) {
  if (data_ == nullptr) {
    client::ThrowExhausted("this process has no memory for the {} bytes of {}", nbytes_,
                           ToString(type_));
  }
  PreferHugePages(bytes());
}

Array::Array(TensorType type, std::span<const std::byte> bytes) : Array(std::move(type)) {
  client::RequireBytes(type_, bytes.size());
  std::ranges::copy(bytes, data_.get());
}

void Array::RequireDType(const TensorType& type, DType dtype) {
  if (type.dtype != dtype) {
    client::Reject(ErrorKind::kType, "cannot read {} as {}: convert it with Astype first",
                   ToString(type), Name(dtype));
  }
}

Scalar Array::At(int64_t position) const {
  if (position < 0 || position >= size()) {
    client::Reject(ErrorKind::kIndex, "{} has no element {}", ToString(type_), position);
  }
  const std::byte* at = data_.get() + position * SizeOf(dtype());
  // clang-format off
  switch (dtype()) {
    case DType::kBool: return Read<uint8_t>(at) != 0;
    case DType::kInt8: return Read<int8_t>(at);
    case DType::kInt16: return Read<int16_t>(at);
    case DType::kInt32: return Read<int32_t>(at);
    case DType::kInt64: return Read<int64_t>(at);
    case DType::kUInt8: return Read<uint8_t>(at);
    case DType::kUInt16: return Read<uint16_t>(at);
    case DType::kUInt32: return Read<uint32_t>(at);
    case DType::kUInt64: return Read<uint64_t>(at);
    case DType::kFloat16: return FromFloat16(Read<uint16_t>(at));
    case DType::kBFloat16: return std::bit_cast<float>(uint32_t{Read<uint16_t>(at)} << 16);
    case DType::kFloat32: return Read<float>(at);
    case DType::kFloat64: return Read<double>(at);
    case DType::kComplex64: return Read<std::complex<float>>(at);
    case DType::kComplex128: break;
  }
  // clang-format on
  return Read<std::complex<double>>(at);
}

std::string ToString(const Array& array) {
  if (array.size() == 0) return "[]";
  std::string text;
  int64_t position = 0;
  Print(array, 0, position, text);
  return text;
}

}  // namespace tensord
