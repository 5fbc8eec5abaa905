#pragma once

#include <fmt/format.h>

#include <utility>

#include "tensord/error.h"

namespace tensord::client {

// Throws what the daemon would answer to the same mistake.
template <typename... Args>
[[noreturn]] void Reject(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind == ErrorKind::kIndex ? ErrorCode::kOutOfRange : ErrorCode::kInvalidArgument,
              kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tensord::client
