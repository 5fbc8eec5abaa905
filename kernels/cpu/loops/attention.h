// The inner loops of attention. A tile is a dense matrix whose columns, its lanes, are the lines
// that a task owns. Vectors lie across those, so a softmax never has to add up within one.
#pragma once

#include <cstdint>

namespace tensord::kernels::cpu {

// A tile has a whole number of these bytes in each line, or else one lane.
inline constexpr int64_t kLaneBytes = 64;

template <typename T>
struct AttentionLoops {
  // sums[rows, lanes] += factor * left[rows, depth] right[depth, lanes]. The left is read an
  // element at a time, so it needs no packing. `lanes` is not 1.
  struct Product {
    int64_t rows;
    int64_t depth;
    int64_t lanes;
    const T* left;
    int64_t left_row_stride;
    int64_t left_stride;
    const T* right;
    int64_t right_row_stride;
    T factor;
    T* sums;
  };

  static AttentionLoops Find();

  void (*multiply)(const Product& product);
  // Raises each lane's peak to its greatest score, and subtracts it, unless it is still -inf. The
  // peak from before is lowered likewise, and becomes a further line of the tile.
  void (*lower)(T* scores, int64_t lines, int64_t lanes, T* peaks);
  // Takes the exponentials of those. Their last line fades the `width` lines of `sums` and the
  // totals, to which the other lines are then added.
  void (*fade)(const T* weights, int64_t lines, int64_t lanes, T* totals, T* sums, int64_t width);
};

template <>
AttentionLoops<float> AttentionLoops<float>::Find();
template <>
AttentionLoops<double> AttentionLoops<double>::Find();

}  // namespace tensord::kernels::cpu
