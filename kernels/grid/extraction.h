// The ops that find patches and sets in a grid.
#pragma once

#include "kernels/grid/measures.h"

namespace tensord::kernels::grid {

template <typename Team>
PORTABLE void Objects(Team& team, Result& out, Grid g, Choice<int, 8> mode) {
  if (!out.Begin(kObjs, g)) return;
  const int bits = mode.chosen();
  const Joining joining = {(bits & 4) != 0, (bits & 2) != 0,
                           (bits & 1) != 0 ? Background(team, g) : kAbsent};
  Color* const cells = out.cells();
  Label* const labels = out.labels();
  if (joining.same_color || (bits & 1) != 0) {
    return out.SetCount(team.LabelRegions(g, joining, cells, labels));
  }
  team.Copy(cells, g.width, g.height, g.width, ViewOf(g));
  team.Fill(reinterpret_cast<Color*>(labels), g.area() * static_cast<int>(sizeof(Label)), 0);
  out.SetCount(1);
}

// Overloadable. As Team::LabelRegions, with a member for each colour but the background.
template <typename Team>
PORTABLE int LabelColors(Team& team, const Grid& g, Color background, Color* cells, Label* labels) {
  // Four bits for each colour: one more than its member's number, or 0 until it is met.
  unsigned long long members = 0;
  const auto member = [&members](Color color) { return members >> 4 * (color & 15) & 15; };
  int count = 0;
  for (int start = 0; count < kColors;) {
    start += team.Find(g.area() - start, [&](int i) {
      return g.cells[start + i] != background && member(g.cells[start + i]) == 0;
    });
    if (start == g.area()) break;
    members |= static_cast<unsigned long long>(++count) << 4 * (g.cells[start] & 15);
  }
  team.ForEach(g.area(), [&](int i) {
    const auto number = static_cast<Label>(member(g.cells[i]));
    cells[i] = number == 0 ? kAbsent : g.cells[i];
    labels[i] = number == 0 ? 0 : number - 1;
  });
  return count;
}

template <typename Team, bool kWithBackground>
PORTABLE void Partition(Team& team, Result& out, Grid g) {
  if (!out.Begin(kObjs, g)) return;
  const Color background = kWithBackground ? kAbsent : Background(team, g);
  out.SetCount(LabelColors(team, g, background, out.cells(), out.labels()));
}

template <typename Team>
PORTABLE void OfColor(Team& team, Result& out, Grid g, Paint k) {
  Tighten(team, out, kCells, g, [cells = g.cells, color = k.color()](int i) -> Color {
    return cells[i] == color ? 0 : kAbsent;
  });
}

template <typename Team>
PORTABLE void AsObject(Team& team, Result& out, Grid g) {
  CopyOut(team, out, kObj, g, ViewOf(g));
}

// Overloadable. Writes rows as wide as g's, of the cells at which o's box can start and o matches.
// Each cell of o strikes out the places where it differs, in one pass along the grid.
template <typename Team>
PORTABLE void MarkMatches(Team& team, const Grid& g, const Obj& o, Color* places) {
  const int rows = g.height - o.height + 1;
  const int columns = g.width - o.width + 1;
  team.ForEachCell(rows, g.width,
                   [=](int y, int x) { places[y * g.width + x] = x < columns ? 0 : kAbsent; });
  for (int y = 0; y < o.height; ++y) {
    for (int x = 0; x < o.width; ++x) {
      const Color color = o.cells[y * o.width + x];
      if (color < 0) continue;
      team.ForEach((rows - 1) * g.width + columns, [=, under = ViewOf(g, y, x).first](int i) {
        places[i] = under[i] == color ? places[i] : kAbsent;
      });
    }
  }
}

template <typename Team>
PORTABLE void Occurrences(Team& team, Result& out, Grid g, Obj o) {
  if (o.empty()) return;
  const Box frame = {0, 0, g.height - o.height + 1, g.width};
  if (frame.empty() || o.width > g.width) return static_cast<void>(out.Begin(kCells, Box()));
  if (!MayGoOn(team, Wide{frame.area()} * o.area())) return;
  auto* const places = reinterpret_cast<Color*>(team.Scratch((frame.area() + 3) / 4));
  MarkMatches(team, g, o, places);
  TightenPlane(team, out, kCells, frame, places);
}

}  // namespace tensord::kernels::grid
