// The ops that give a grid new colours.
#pragma once

#include "kernels/grid/measures.h"

namespace tensord::kernels::grid {

// Makes the result a grid like g, with the colours that `color(i)` gives.
template <typename Team, typename Body>
PORTABLE bool Repaint(Team& team, Result& out, const Grid& g, Body color) {
  if (!out.Begin(kGrid, g)) return false;
  Color* const to = out.cells();
  team.ForEach(g.area(), [=](int i) { to[i] = color(i); });
  return true;
}

template <typename Team>
PORTABLE bool Duplicate(Team& team, Result& out, const Grid& g) {
  return Repaint(team, out, g, [cells = g.cells](int i) { return cells[i]; });
}

// Puts `mix(what is there, the patch's colour)` at the patch's cells, which are counted from the
// result's top left and moved by (down, right). Those outside the result are ignored.
template <typename Team, typename Mix>
PORTABLE void Draw(Team& team, const Result& out, const Item& patch, Wide down, Wide right,
                   Mix mix) {
  const Wide top = patch.top + down;
  const Wide left = patch.left + right;
  const Wide first_row = Greatest<Wide>(top, 0);
  const Wide first_column = Greatest<Wide>(left, 0);
  const Wide rows = Least<Wide>(top + patch.height, out.height()) - first_row;
  const Wide columns = Least<Wide>(left + patch.width, out.width()) - first_column;
  if (rows <= 0 || columns <= 0) return;
  const int pitch = out.width();
  Color* const to = out.cells() + first_row * pitch + first_column;
  const View from =
      ViewOf(patch, static_cast<int>(first_row - top), static_cast<int>(first_column - left));
  team.ForEachCell(static_cast<int>(rows), static_cast<int>(columns), [=](int y, int x) {
    const Color own = from.first[y * from.row_stride + x];
    Color& cell = to[y * pitch + x];
    cell = own < 0 ? cell : mix(cell, own);
  });
}

template <typename Team>
PORTABLE void Replace(Team& team, Result& out, Grid g, Paint old, Paint fresh) {
  Repaint(team, out, g, [cells = g.cells, a = old.color(), b = fresh.color()](int i) {
    return cells[i] == a ? b : cells[i];
  });
}

template <typename Team>
PORTABLE void Switch(Team& team, Result& out, Grid g, Paint first, Paint second) {
  Repaint(team, out, g, [cells = g.cells, a = first.color(), b = second.color()](int i) {
    return cells[i] == a ? b : (cells[i] == b ? a : cells[i]);
  });
}

template <typename Team>
PORTABLE void Cellwise(Team& team, Result& out, Grid a, Grid b, Paint k) {
  if (b.height < a.height || b.width < a.width || !out.Begin(kGrid, a)) return;
  Color* const to = out.cells();
  team.Copy(to, a.width, a.height, a.width, ViewOf(b));
  team.ForEach(a.area(), [to, cells = a.cells, other = k.color()](int i) {
    to[i] = to[i] == cells[i] ? cells[i] : other;
  });
}

template <typename Team>
PORTABLE bool FillWith(Team& team, Result& out, const Grid& g, Color color, const Item& patch) {
  if (!Duplicate(team, out, g)) return false;
  Draw(team, out, patch, 0, 0, [=](Color, Color) { return color; });
  return true;
}

template <typename Team>
PORTABLE void Fill(Team& team, Result& out, Grid g, Paint k, Patch p) {
  FillWith(team, out, g, k.color(), p);
}

template <typename Team>
PORTABLE void Underfill(Team& team, Result& out, Grid g, Paint k, Patch p) {
  if (!Duplicate(team, out, g)) return;
  Draw(team, out, p, 0, 0, [background = Background(team, g), color = k.color()](Color old, Color) {
    return old == background ? color : old;
  });
}

template <typename Team>
PORTABLE void PaintObj(Team& team, Result& out, Grid g, Obj o) {
  if (Duplicate(team, out, g)) Draw(team, out, o, 0, 0, [](Color, Color own) { return own; });
}

template <typename Team>
PORTABLE void Cover(Team& team, Result& out, Grid g, Patch p) {
  FillWith(team, out, g, Background(team, g), p);
}

template <typename Team>
PORTABLE void Move(Team& team, Result& out, Grid g, Obj o, Vec offset) {
  if (!FillWith(team, out, g, Background(team, g), o)) return;
  Draw(team, out, o, offset.row(), offset.column(), [](Color, Color own) { return own; });
}

}  // namespace tensord::kernels::grid
