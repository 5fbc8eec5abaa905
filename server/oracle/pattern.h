#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "server/oracle/history.h"

namespace tensord::oracle {

enum class Pattern : uint8_t { kUnknown, kSequential, kStrided, kPointerChase, kRandom };

inline constexpr auto kPatternNames = std::to_array<std::string_view>(
    {"unknown", "sequential", "strided", "pointer_chase", "random"});

inline std::string_view NameOf(Pattern pattern) {
  return kPatternNames[static_cast<size_t>(pattern)];
}

// What most of the ring's accesses do. Where each batch reads `width` tensors, a step of that many
// skips none.
Pattern Classify(const History& history, int width);

}  // namespace tensord::oracle
