// The grids of a cellular automaton, and when their cells change.
#pragma once

#include <cstdint>

namespace tensord::ir {

inline constexpr int kChanceBits = 24;
inline constexpr int64_t kCertain = int64_t{1} << kChanceBits;

// Cells are numbered in row-major order, across the batch.
struct Cells {
  int64_t batch = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
  // If 1, a window wraps at the edges. If 0, it reads zeros beyond them.
  int64_t periodic = 0;
  // In step t, cell i takes its new state if the top kChanceBits of ScalarOp::kPhilox of the key
  // and t * count() + i are below this. Otherwise it keeps the old one.
  int64_t chance = kCertain;

  int64_t count() const { return batch * height * width; }
};

}  // namespace tensord::ir
