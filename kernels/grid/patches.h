// The ops on patches.
#pragma once

#include "kernels/grid/drawing.h"
#include "kernels/grid/sets.h"

namespace tensord::kernels::grid {

template <typename Team>
PORTABLE void PlaceAt(Team& team, Result& out, const Patch& p, Wide top, Wide left) {
  if (!out.Begin(p.kind, p.height, p.width, top, left)) return;
  team.Copy(out.cells(), p.width, p.height, p.width, ViewOf(p));
}

template <typename Team>
PORTABLE void Shift(Team& team, Result& out, Patch p, Vec offset) {
  PlaceAt(team, out, p, Wide{p.top} + offset.row(), Wide{p.left} + offset.column());
}

template <typename Team>
PORTABLE void Normalize(Team& team, Result& out, Patch p) {
  PlaceAt(team, out, p, 0, 0);
}

template <typename Team>
PORTABLE void Recolor(Team& team, Result& out, Paint k, Patch p) {
  if (!out.Begin(kObj, p)) return;
  MapCells(team, out.cells(), p.area(),
           [cells = p.cells, color = k.color()](int i) { return cells[i] < 0 ? kAbsent : color; });
}

template <typename Team>
PORTABLE void Delta(Team& team, Result& out, Patch p) {
  Tighten(team, out, kCells, p,
          [cells = p.cells](int i) -> Color { return cells[i] < 0 ? 0 : kAbsent; });
}

// Makes the result the union of the patches that `part(i)` gives. Where they meet, the higher
// colour stays.
template <typename Team, typename Part>
PORTABLE void Unite(Team& team, Result& out, Kind kind, int count, Part part) {
  if (team.Find(count, [=](int i) { return part(i).kind != kind; }) < count) return;
  // Each edge is the greatest of numbers that are positive, or 0 with no cells at all.
  constexpr int kFar = -2 * kLeastCoordinate;
  const auto furthest = [&](auto edge) {
    const unsigned greatest = team.Max(count, [=](int i) -> unsigned {
      const Item patch = part(i);
      return patch.empty() ? 0 : kFar + edge(patch);
    });
    return static_cast<int>(greatest) - kFar;
  };
  const int top = -furthest([](const Box& box) { return -box.top; });
  const int left = -furthest([](const Box& box) { return -box.left; });
  const int bottom = furthest([](const Box& box) { return box.bottom(); });
  const int right = furthest([](const Box& box) { return box.right(); });
  const Box frame = {top, left, bottom - top, right - left};
  if (!out.Begin(kind, frame)) return;
  team.Fill(out.cells(), out.area(), kAbsent);
  for (int i = 0; i < count; ++i) {
    const Item patch = part(i);
    if (!MayGoOn(team, patch.area())) return;
    Draw(team, out.cells(), frame, patch, [](Color old, Color own) {
      // Without signs, since more processors have vectors for that.
      return static_cast<Color>(Greatest<unsigned char>(old + 1, own + 1) - 1);
    });
  }
}

template <typename Team>
PORTABLE void Combine(Team& team, Result& out, Patch x, Patch y) {
  Unite(team, out, x.kind, 2, [&](int i) -> Item { return i == 0 ? x : y; });
}

// The elements of x that y has too, or with kShared false the others.
template <typename Team, bool kShared>
PORTABLE void Compare(Team& team, Result& out, Collection x, Collection y) {
  if (x.kind != y.kind) return;
  if (x.kind == kObjs) return CompareSets<kShared>(team, out, x, y);
  auto* const plane = reinterpret_cast<Color*>(team.Scratch((x.area() + 3) / 4));
  team.Fill(plane, x.area(), kAbsent);
  Draw(team, plane, x, y, Overwrite());
  MapCells(team, plane, x.area(), [plane, cells = x.cells](int i) {
    const Color own = cells[i];
    return (plane[i] == own) == kShared ? own : kAbsent;
  });
  TightenPlane(team, out, x.kind, x, plane);
}

}  // namespace tensord::kernels::grid
