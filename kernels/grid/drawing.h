// The ops that give a grid new colours.
#pragma once

#include "kernels/grid/measures.h"

namespace tensord::kernels::grid {

// Makes the result a grid like g, with the colours that `color(i)` gives.
template <typename Team, typename Body>
PORTABLE bool Repaint(Team& team, Result& out, const Grid& g, Body color) {
  if (!out.Begin(kGrid, g)) return false;
  MapCells(team, out.cells(), g.area(), color);
  return true;
}

template <typename Team>
PORTABLE bool Duplicate(Team& team, Result& out, const Grid& g) {
  return Repaint(team, out, g, [cells = g.cells](int i) { return cells[i]; });
}

// Overloadable. Puts `mix(what is there, the colour)` wherever `from` has a cell. Its stride is 1.
template <typename Team, typename Mix>
PORTABLE void Blend(Team& team, Color* to, int pitch, int height, int width, View from, Mix mix) {
  team.ForEachCell(height, width, [=](int y, int x) {
    const Color own = from.first[y * from.row_stride + x];
    Color& cell = to[y * pitch + x];
    cell = own < 0 ? cell : mix(cell, own);
  });
}

// Blends a patch into the cells of a frame. What lies outside is ignored.
template <typename Team, typename Mix>
PORTABLE void Draw(Team& team, Color* cells, const Box& frame, const Item& patch, Mix mix) {
  const int top = Greatest(patch.top, frame.top);
  const int left = Greatest(patch.left, frame.left);
  const int height = Least(patch.bottom(), frame.bottom()) - top;
  const int width = Least(patch.right(), frame.right()) - left;
  if (height <= 0 || width <= 0) return;
  Blend(team, cells + (top - frame.top) * frame.width + (left - frame.left), frame.width, height,
        width, ViewOf(patch, top - patch.top, left - patch.left), mix);
}

struct Overwrite {
  PORTABLE Color operator()(Color /*old*/, Color own) const { return own; }
};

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
  MapCells(team, to, a.area(), [to, cells = a.cells, other = k.color()](int i) {
    return to[i] == cells[i] ? cells[i] : other;
  });
}

template <typename Team>
PORTABLE bool FillWith(Team& team, Result& out, const Grid& g, Color color, const Item& patch) {
  if (!Duplicate(team, out, g)) return false;
  Draw(team, out.cells(), g, patch, [=](Color, Color) { return color; });
  return true;
}

template <typename Team>
PORTABLE void Fill(Team& team, Result& out, Grid g, Paint k, Patch p) {
  FillWith(team, out, g, k.color(), p);
}

template <typename Team>
PORTABLE void Underfill(Team& team, Result& out, Grid g, Paint k, Patch p) {
  if (!Duplicate(team, out, g)) return;
  Draw(team, out.cells(), g, p,
       [background = Background(team, g), color = k.color()](Color old, Color) {
         return old == background ? color : old;
       });
}

template <typename Team>
PORTABLE void PaintObj(Team& team, Result& out, Grid g, Obj o) {
  if (Duplicate(team, out, g)) Draw(team, out.cells(), g, o, Overwrite());
}

template <typename Team>
PORTABLE void Cover(Team& team, Result& out, Grid g, Patch p) {
  FillWith(team, out, g, Background(team, g), p);
}

template <typename Team>
PORTABLE void Move(Team& team, Result& out, Grid g, Obj o, Vec offset) {
  if (!FillWith(team, out, g, Background(team, g), o)) return;
  const Wide top = Wide{o.top} + offset.row();
  const Wide left = Wide{o.left} + offset.column();
  if (!FitsCoordinates(top, 1) || !FitsCoordinates(left, 1)) return;
  o.top = static_cast<int>(top);
  o.left = static_cast<int>(left);
  Draw(team, out.cells(), g, o, Overwrite());
}

}  // namespace tensord::kernels::grid
