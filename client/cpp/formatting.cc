#include "client/cpp/formatting.h"

#include <array>

namespace tensord::client {

std::string HumanBytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double count = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; count >= 1024 && unit + 1 < kUnits.size(); ++unit) count /= 1024;
  return fmt::format("{:.1f} {}", count, kUnits[unit]);
}

std::string FormatCounter(std::string_view name, uint64_t value) {
  return name.find("bytes") != std::string_view::npos ? HumanBytes(value) : std::to_string(value);
}

}  // namespace tensord::client
