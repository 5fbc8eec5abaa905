#pragma once

#include <fmt/format.h>

#include <string>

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

}  // namespace tensord::client
