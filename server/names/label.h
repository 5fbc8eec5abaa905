#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tensord::names {

inline constexpr size_t kMaxNameBytes = 255;

// What is said of one version of a name, beside its content.
struct Label {
  std::string name;
  uint64_t version = 1;
  int64_t published_unix_ms = 0;
  bool shared = false;
  bool pinned = false;
  // Of its first tensor, if it has one.
  std::string device;
};

// Of text that is known to be UTF-8.
absl::Status CheckName(std::string_view name);

}  // namespace tensord::names
