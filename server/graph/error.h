// Errors in what a client asked for, sorted the way array libraries sort them.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace tensord::graph {

// In the order of the protocol's enum.
enum class ErrorKind : uint8_t { kOther, kValue, kType, kIndex, kAxis, kOverflow, kLinalg };

absl::Status MakeError(ErrorKind kind, const std::string& message);
ErrorKind KindOf(const absl::Status& status);

// The same error, with "context: " before its message.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// A client's text, made short and printable, in quotes.
std::string Quote(std::string_view text);

// Thrown while a formula builds its primitives, so that it needs no status checks. It never gets
// past Catch.
struct Rejection {
  absl::Status status;
};

template <typename... Args>
[[noreturn]] void Reject(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Rejection{MakeError(kind, fmt::format(format, std::forward<Args>(args)...))};
}

template <typename Build>
absl::Status Catch(Build build) {
  try {
    build();
    return absl::OkStatus();
  } catch (Rejection& rejection) {
    return std::move(rejection.status);
  }
}

}  // namespace tensord::graph
