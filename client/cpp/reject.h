#pragma once

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "tensord/error.h"
#include "tensord/types.h"

namespace tensord::client {

// Throws what the daemon would answer to the same mistake.
template <typename... Args>
[[noreturn]] void Reject(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind == ErrorKind::kIndex ? ErrorCode::kOutOfRange : ErrorCode::kInvalidArgument,
              kind, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void ThrowExhausted(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::kResourceExhausted, ErrorKind::kOther,
              fmt::format(format, std::forward<Args>(args)...));
}

inline int64_t RequirePositive(const char* name, int64_t number) {
  if (number < 1) Reject(ErrorKind::kValue, "{} must be positive, but got {}", name, number);
  return number;
}

inline double NotNegative(const char* name, double number) {
  if (number >= 0 && std::isfinite(number)) return number;
  Reject(ErrorKind::kValue, "{} must be finite and not negative, but got {}", name, number);
}

inline void RequireBytes(const TensorType& type, size_t given) {
  if (given == type.nbytes()) return;
  Reject(ErrorKind::kValue, "{} takes {} bytes, but got {}", ToString(type), type.nbytes(), given);
}

}  // namespace tensord::client
