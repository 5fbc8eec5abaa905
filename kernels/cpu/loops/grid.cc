#include "kernels/cpu/loops/grid.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/cpu/cache.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/grid.cc"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/highway.h>

#include "kernels/cpu/loops/boards-inl.h"
#include "kernels/cpu/loops/members-inl.h"
#include "kernels/cpu/loops/square-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

// A row's last piece spills into the next row. So the loops that move cells write those pieces
// first, from the top, and then the others over what was spilt.
int LastPiece(int width) { return (width - 1) / kPiece * kPiece; }

void CopyRows(Color* to, int height, int width, const Color* from, int row_stride) {
  for (int y = 0; y < height; ++y, to += width, from += row_stride) {
    if (width <= kStrip) {
      std::memcpy(to, from, kStrip);
    } else {
      std::memcpy(to, from, width);
    }
  }
}

void ReverseRows(Color* to, int height, int width, const Color* from, int row_stride) {
  constexpr Piece kBackward = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  for (int x = LastPiece(width); x >= 0; x -= kPiece) {
    for (int y = 0; y < height; ++y) {
      StorePiece(to + y * width + x,
                 Pick(LoadPiece(from + y * row_stride - x - (kPiece - 1)), kBackward));
    }
  }
}

// A column of the result lies along memory, forward or backward.
void Transpose(Color* to, int height, int width, const Color* from, bool backward, int stride) {
  for (int x = LastPiece(width); x >= 0; x -= kPiece) {
    const int last_column = std::min(width - x, kPiece) - 1;
    for (int y = 0; y < height; y += kPiece) {
      const Color* const corner = from + x * stride + (backward ? -y - (kPiece - 1) : y);
      Color columns[kPiece][kPiece];
      Color rows[kPiece][kPiece];
      for (int i = 0; i < kPiece; ++i) {
        std::memcpy(columns[i], corner + std::min(i, last_column) * stride, kPiece);
      }
      TransposeSquare(reinterpret_cast<Color*>(rows), kPiece, reinterpret_cast<Color*>(columns),
                      kPiece, std::make_index_sequence<kPiece>());
      const int flip = backward ? kPiece - 1 : 0;
      for (int i = 0; i < std::min(height - y, kPiece); ++i) {
        std::memcpy(to + (y + i) * width + x, rows[i ^ flip], kPiece);
      }
    }
  }
}

void Copy(Color* to, int height, int width, const Color* from, int row_stride, int stride) {
  if (stride == 1) return CopyRows(to, height, width, from, row_stride);
  if (stride == -1 && row_stride == -width) return ReverseRows(to, 1, height * width, from, 0);
  if (stride == -1) return ReverseRows(to, height, width, from, row_stride);
  if (std::abs(row_stride) == 1) return Transpose(to, height, width, from, row_stride < 0, stride);
  for (int y = 0; y < height; ++y, from += row_stride) {
#pragma GCC unroll 2
    for (const Color* cell = from; cell != from + width * stride; cell += stride) *to++ = *cell;
  }
}

void Stretch(Color* to, const Item& x, int n) {
  const int width = x.width * n;
  const unsigned reciprocal = (1 << 16) / n + 1;
  const Color* const end = x.cells + x.area();
  const int pitch = x.width;
  for (int column = LastPiece(width); column >= 0; column -= kPiece) {
    const unsigned first = column * reciprocal >> 16;
    Color positions[kPiece];
    for (int i = 0; i < kPiece; ++i) {
      positions[i] = static_cast<Color>(((column + i) * reciprocal >> 16) - first);
    }
    Color* row = to + column;
    for (const Color* from = x.cells; from < end; from += pitch) {
      const Piece piece = Pick(LoadPiece(from + first), LoadPiece(positions));
      for (int i = 0; i < n; ++i, row += width) StorePiece(row, piece);
    }
  }
}

void StreamZeros(Color* to, int count) {
  const hn::ScalableTag<Color> d;
  Color* const end = to + count;
  Color* const first_line = to + -reinterpret_cast<uintptr_t>(to) % kCacheLine;
  Color* const last_line = end - reinterpret_cast<uintptr_t>(end) % kCacheLine;
  std::fill(to, first_line, 0);
  for (Color* at = first_line; at < last_line; at += hn::Lanes(d)) hn::Stream(hn::Zero(d), d, at);
  std::fill(last_line, end, 0);
}

// The least and the greatest of some positions.
struct Extent {
  void Add(int offset, Board positions) {
    if (positions == 0) return;
    first = std::min(first, offset + std::countr_zero(positions));
    end = std::max(end, offset + kBoardCells - std::countl_zero(positions));
  }

  int first = grid::kMaxSide;
  int end = 0;
};

grid::Box Bounds(const Color* cells, int height, int width) {
  Extent rows;
  Extent columns;
  for (int x = 0; x < width; x += kStrip) {
    const Board inside = First<kStrip>(width - x);
    for (int top = 0; top < height; top += kBoardCells) {
      Board taken_rows = 0;
      Board taken_columns = 0;
      for (int y = std::min(height, top + kBoardCells) - 1; y >= top; --y) {
        const Board row = Present<kStrip>(cells + y * width + x) & inside;
        taken_rows = 2 * taken_rows + (row != 0 ? 1 : 0);
        taken_columns |= row;
      }
      rows.Add(top, taken_rows);
      columns.Add(x, taken_columns);
    }
  }
  if (rows.end == 0) return {};
  return {rows.first, columns.first, rows.end - rows.first, columns.end - columns.first};
}

grid::Counts CountColors(const Color* cells, int count) {
  grid::Counts counts = {};
  for (int i = 0; i < count; i += kBoardCells) {
    for (Color color = 0; color < grid::kColors; ++color) {
      counts.of[color] += std::popcount(Colored(cells + i, color) & First(count - i));
    }
  }
  return counts;
}

void FlagVariedLines(const Item& g, unsigned* flags) {
  const int height = g.height;
  const int width = g.width;
  const Color* const cells = g.cells;
  for (int x = 0; x < width; x += kStrip) {
    const Board inside = First<kStrip>(width - x);
    Board columns = 0;
    for (int y = 0; y < height; ++y) {
      const Color* const row = cells + y * width;
      const unsigned varies = (inside & ~Colored<kStrip>(row + x, row[0])) != 0 ? 1 : 0;
      flags[y] = x == 0 ? varies : flags[y] | varies;
      columns |= ~Same<kStrip>(row + x, cells + x);
    }
    for (int i = 0; i < kStrip; ++i)
      flags[height + x + i] = static_cast<unsigned>(columns) >> i & 1;
  }
}

// Of the places in a strip, those where o matches. Most are struck out by its first few cells.
Board Matches(Board places, const Color* corner, int pitch, const Item& o) {
  for (int y = 0; y < o.height; ++y) {
    for (int left = 0; left < o.width; left += kStrip) {
      const Color* const own = o.cells + y * o.width + left;
      Board cells = Present<kStrip>(own) & First<kStrip>(o.width - left);
      for (; cells != 0; cells &= cells - 1) {
        const int x = std::countr_zero(cells);
        places &= Colored<kStrip>(corner + y * pitch + left + x, own[x]);
      }
      if (places == 0) return 0;
    }
  }
  return places;
}

void MarkMatches(const Item& g, const Item& o, Color* places) {
  const int rows = g.height - o.height + 1;
  const int columns = g.width - o.width + 1;
  std::fill_n(places, rows * g.width, grid::kAbsent);
  for (int y = 0; y < rows; ++y) {
    for (int x = 0; x < columns; x += kStrip) {
      const int first = y * g.width + x;
      Board found = Matches(First<kStrip>(columns - x), g.cells + first, g.width, o);
      for (; found != 0; found &= found - 1) places[first + std::countr_zero(found)] = 0;
    }
  }
}

const GridLoops& ChooseGridLoops() {
  static constexpr GridLoops kLoops = {Copy,        Stretch,         StreamZeros, Bounds,
                                       CountColors, FlagVariedLines, MarkMatches, LabelRegions,
                                       LabelColors, CopyFlagged,     FindRuns};
  return kLoops;
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseGridLoops);

const GridLoops& FindGridLoops() { return HWY_DYNAMIC_DISPATCH(ChooseGridLoops)(); }

}  // namespace tensord::kernels::cpu
#endif
