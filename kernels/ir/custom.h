// Skeleton::kCustom: a client's own kernel. Its parameters are the operands, and then the output's
// address. The output starts as zeros, and the kernel's form is its dtype.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include "kernels/ir/layout.h"

namespace tensord::ir {

struct Custom {
  struct Launch {
    std::array<int64_t, 3> grid;
    std::array<int64_t, 3> block;
    int64_t shared_bytes;
  };

  static Custom From(std::span<const int64_t> parameters) {
    Custom custom;
    std::memcpy(&custom.launch, parameters.data(), sizeof(Launch));
    const auto* text = reinterpret_cast<const char*>(parameters.data()) + sizeof(Launch);
    custom.name = text;
    custom.source = text + custom.name.size() + 1;
    return custom;
  }

  Dims ToParameters() const {
    const std::string text = name + '\0' + source;
    Dims parameters((sizeof(Launch) + text.size()) / sizeof(int64_t) + 1);
    std::memcpy(parameters.data(), &launch, sizeof(Launch));
    std::ranges::copy(text, reinterpret_cast<char*>(parameters.data()) + sizeof(Launch));
    return parameters;
  }

  Launch launch{};
  // Neither holds a NUL.
  std::string name;
  std::string source;
};

}  // namespace tensord::ir
