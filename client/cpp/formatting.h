#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "tensord/types.h"

namespace tensord::client {

// With the fewest digits that give back the same T.
template <Element T>
std::string FormatNumber(T number) {
  if constexpr (ComplexElement<T>) {
    return fmt::format("{}{:+}j", number.real(), number.imag());
  } else {
    return fmt::format("{}", number);
  }
}

// A tensor's shape, such as "[?,8]". In an attribute, -1 is no unknown side.
std::string FormatSides(const Shape& shape);

// Such as "1.5 GiB".
std::string HumanBytes(uint64_t bytes);
// As a size, if its name says that it is one.
std::string FormatCounter(std::string_view name, uint64_t value);

}  // namespace tensord::client
