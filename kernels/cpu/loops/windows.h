// The inner loops of a convolution: a matrix product whose left operand is never laid out, and the
// copies that feed it.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/loops/loops.h"
#include "kernels/ir/dtype.h"

namespace tensord::kernels::cpu {

// Row r of the sums is the sum over d of patch[rows[r] + steps[d]] times row d of the panel. The
// rows of the sums and of the panel are dense, aligned, and as long as the loop is wide.
struct WindowProduct {
  const void* patch;
  std::span<const int64_t> rows;
  std::span<const int64_t> steps;
  const void* panel;
  // With kSpareRows after the last, which may be overwritten.
  void* sums;
  // To what the sums hold.
  bool adds;
};

inline constexpr int64_t kSpareRows = 8;

struct WindowLoop {
  void (*multiply)(const WindowProduct& product);
  int64_t width;
};

// The widest that `columns` fill about as well as they do any.
WindowLoop FindWindowLoop(ir::DType dtype, int64_t columns);
// One vector wide. Each column has its own element of the patch: they lie side by side, aligned.
WindowLoop FindLanewiseLoop(ir::DType dtype);

// As FindCopy, for elements of 4 or 8 bytes. It is quicker on short rows, on every other element of
// rows, and where it transposes a few rows that lie far apart.
CopyLoop FindRowsCopy(int element_size);

}  // namespace tensord::kernels::cpu
