// Windows that slide over images, as a convolution's and a pooling's do.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "kernels/ir/layout.h"

namespace tensord::ir {

// Along one axis. The window at `place` has its tap number `tap` on the image's position
// place * stride + tap * dilation - padding, which may lie outside it.
struct Slide {
  int64_t image;
  int64_t places;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t padding;
};

// A struct of nothing but int64_t travels as a special kernel's parameters.
template <typename Sizes>
using WordsOf = std::array<int64_t, sizeof(Sizes) / sizeof(int64_t)>;

template <typename Sizes>
Dims ToParameters(const Sizes& sizes) {
  const auto words = std::bit_cast<WordsOf<Sizes>>(sizes);
  return {words.begin(), words.end()};
}

template <typename Sizes>
Sizes FromParameters(std::span<const int64_t> parameters) {
  WordsOf<Sizes> words;
  std::copy_n(parameters.begin(), words.size(), words.begin());
  return std::bit_cast<Sizes>(words);
}

}  // namespace tensord::ir
