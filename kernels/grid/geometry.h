// The ops that move cells: mirrors, joins, scaling and cutting.
#pragma once

#include "kernels/grid/team.h"

namespace tensord::kernels::grid {

// Reads x's rows or columns backward, and then perhaps transposes it. Its top left stays.
template <typename Team, typename Operand, bool kFlipsRows, bool kFlipsColumns, bool kTransposes>
PORTABLE void Reorient(Team& team, Result& out, Operand x) {
  if (x.empty()) return;
  const int down = kFlipsRows ? -x.width : x.width;
  const int across = kFlipsColumns ? -1 : 1;
  const Color* first =
      ViewOf(x, kFlipsRows ? x.height - 1 : 0, kFlipsColumns ? x.width - 1 : 0).first;
  if (kTransposes) {
    CopyOut(team, out, x.kind, {x.top, x.left, x.width, x.height}, {first, across, down});
  } else {
    CopyOut(team, out, x.kind, x, {first, down, across});
  }
}

template <typename Team>
PORTABLE void HConcat(Team& team, Result& out, Grid a, Grid b) {
  if (!out.Begin(kGrid, Least(a.height, b.height), a.width + b.width)) return;
  team.Copy(out.cells(), out.width(), out.height(), a.width, ViewOf(a));
  team.Copy(out.cells() + a.width, out.width(), out.height(), b.width, ViewOf(b));
}

template <typename Team>
PORTABLE void VConcat(Team& team, Result& out, Grid a, Grid b) {
  if (a.width != b.width || !out.Begin(kGrid, a.height + b.height, a.width)) return;
  team.Copy(out.cells(), a.width, a.height, a.width, ViewOf(a));
  team.Copy(out.cells() + a.area(), a.width, b.height, a.width, ViewOf(b));
}

// Overloadable. Writes n by n cells for each of x's.
template <typename Team>
PORTABLE void Stretch(Team& team, Color* to, const Item& x, int n) {
  // Divides any position below kMaxSide exactly.
  const int reciprocal = (1 << 16) / n + 1;
  const int width = x.width * n;
  team.ForEachCell(x.height * n, width, [=](int row, int column) {
    to[row * width + column] =
        x.cells[(row * reciprocal >> 16) * x.width + (column * reciprocal >> 16)];
  });
}

template <typename Team>
PORTABLE void Upscale(Team& team, Result& out, Colored x, Int factor) {
  const Wide n = factor.value();
  if (n < 1 || !out.Begin(x.kind, x.height * n, x.width * n, x.top, x.left)) return;
  Stretch(team, out.cells(), x, factor.value());
}

template <typename Team>
PORTABLE void Downscale(Team& team, Result& out, Grid g, Int factor) {
  if (factor.value() < 1) return;
  const int n = Least(factor.value(), kMaxSide);
  CopyOut(team, out, kGrid, {0, 0, (g.height + n - 1) / n, (g.width + n - 1) / n},
          {g.cells, n * g.width, n});
}

// The window is cut off at the bottom and right edges.
template <typename Team>
PORTABLE void Cut(Team& team, Result& out, const Grid& g, const Box& window) {
  if (window.top < 0 || window.left < 0 || window.top >= g.height || window.left >= g.width) return;
  CopyOut(team, out, kGrid,
          {0, 0, Least(window.height, g.height - window.top),
           Least(window.width, g.width - window.left)},
          ViewOf(g, window.top, window.left));
}

template <typename Team>
PORTABLE void Crop(Team& team, Result& out, Grid g, Vec start, Vec dims) {
  Cut(team, out, g, {start.row(), start.column(), dims.row(), dims.column()});
}

template <typename Team>
PORTABLE void Subgrid(Team& team, Result& out, Patch p, Grid g) {
  Cut(team, out, g, p);
}

enum class Side : unsigned char { kTop, kBottom, kLeft, kRight };

template <typename Team>
PORTABLE void Half(Team& team, Result& out, Grid g, Choice<Side, 4> side) {
  Box window = g;
  (side.chosen() <= Side::kBottom ? window.height : window.width) /= 2;
  if (side.chosen() == Side::kBottom) window.top = g.height - window.height;
  if (side.chosen() == Side::kRight) window.left = g.width - window.width;
  Cut(team, out, g, window);
}

template <typename Team>
PORTABLE void Trim(Team& team, Result& out, Grid g) {
  Cut(team, out, g, {1, 1, g.height - 2, g.width - 2});
}

// Overloadable. A flag for each row, and then for each column: 1 if it has several colours.
template <typename Team>
PORTABLE void FlagVariedLines(Team& team, const Grid& g, unsigned* flags) {
  team.ForEach(g.height + g.width, [=](int line) {
    const bool is_row = line < g.height;
    const Color* first = is_row ? g.cells + line * g.width : g.cells + (line - g.height);
    const int stride = is_row ? 1 : g.width;
    const int length = is_row ? g.width : g.height;
    int same = 1;
    while (same < length && first[same * stride] == first[0]) ++same;
    flags[line] = same < length ? 1 : 0;
  });
}

template <typename Team>
PORTABLE void Compress(Team& team, Result& out, Grid g) {
  const int lines = g.height + g.width;
  unsigned* const sums = team.Scratch(2 * lines);
  FlagVariedLines(team, g, sums);
  team.Accumulate(sums, lines);
  const auto height = static_cast<int>(sums[g.height - 1]);
  const int width = static_cast<int>(sums[lines - 1]) - height;
  if (!out.Begin(kGrid, height, width)) return;
  if (out.area() == g.area()) return team.Copy(out.cells(), width, height, width, ViewOf(g));
  // The first cell of each line that stays.
  unsigned* const firsts = sums + lines;
  team.ForEach(lines, [=](int line) {
    if (!Stays(sums, line)) return;
    firsts[sums[line] - 1] = line < g.height ? line * g.width : line - g.height;
  });
  team.ForEachCell(height, width, [=, to = out.cells()](int y, int x) {
    to[y * width + x] = g.cells[firsts[y] + firsts[height + x]];
  });
}

template <typename Team>
PORTABLE void Canvas(Team& team, Result& out, Paint k, Vec dims) {
  if (out.Begin(kGrid, dims.row(), dims.column())) team.Fill(out.cells(), out.area(), k.color());
}

}  // namespace tensord::kernels::grid
