// The inner loops of the grid ops. kernels/grid says what each does, under the same name.
//
// They work in whole vectors. So they read and write past their last cell, up to a multiple of 64
// cells or by at most 32, and read up to 16 before their first. A row and scratch have that room.
#pragma once

#include <cstdint>

#include "kernels/grid/team.h"

namespace tensord::kernels::cpu {

// A bit for each of 64 cells in reading order, from the lowest.
using Board = uint64_t;
inline constexpr int kBoardCells = 64;

// The ends of a set's runs. None goes on into the next board.
struct RunEnds {
  Board firsts;
  Board lasts;
};

struct GridLoops {
  using Color = grid::Color;
  using Label = grid::Label;
  using Item = grid::Item;

  // To rows with no gaps.
  void (*copy)(Color* to, int height, int width, const Color* from, int row_stride, int stride);
  void (*stretch)(Color* to, const Item& x, int n);
  // At least 64, and no further.
  void (*stream_zeros)(Color* to, int count);

  grid::Box (*bounds)(const Color* cells, int height, int width);
  grid::Counts (*count_colors)(const Color* cells, int count);
  void (*flag_varied_lines)(const Item& g, unsigned* flags);
  void (*mark_matches)(const Item& g, const Item& o, Color* places);

  int (*label_regions)(const Item& g, grid::Joining joining, Color* cells, Label* labels,
                       unsigned* scratch);
  int (*label_colors)(const Item& g, Color background, Color* cells, Label* labels);
  int (*copy_flagged)(const Item& s, unsigned* flags, Color* cells, Label* labels);
  void (*find_runs)(const Item& s, RunEnds* ends);
};

const GridLoops& FindGridLoops();

}  // namespace tensord::kernels::cpu
