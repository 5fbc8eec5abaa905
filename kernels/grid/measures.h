// The ops that give a number for a grid, a patch or a set.
#pragma once

#include "kernels/grid/team.h"

namespace tensord::kernels::grid {

// Of the colours that are present, or kAbsent. The lowest wins a tie.
template <bool kMost, typename Team>
PORTABLE Color ExtremeColor(Team& team, const Item& x) {
  const Counts counts = team.CountColors(x.cells, x.area());
  Color best = kAbsent;
  int best_count = kMost ? 0 : kMaxArea + 1;
  for (Color color = 0; color < kColors; ++color) {
    const int count = counts.of[color];
    if (count == 0 || (kMost ? count <= best_count : count >= best_count)) continue;
    best = color;
    best_count = count;
  }
  return best;
}

template <typename Team>
PORTABLE Color Background(Team& team, const Grid& g) {
  return ExtremeColor<true>(team, g);
}

template <typename Team, bool kMost>
PORTABLE void FrequentColor(Team& team, Result& out, Colored x) {
  const Color color = ExtremeColor<kMost>(team, x);
  if (color != kAbsent) out.SetInt(color);
}

template <typename Team>
PORTABLE void ColorOf(Team& team, Result& out, Obj o) {
  const int first = team.Find(o.area(), [=](int i) { return o.Has(i); });
  if (first < o.area()) out.SetInt(o.cells[first]);
}

template <typename Team>
PORTABLE void Size(Team& team, Result& out, Sized x) {
  if (x.kind == kGrid) return out.SetInt(x.height);
  if (x.kind == kObjs) return out.SetInt(x.count);
  out.SetInt(team.Sum(x.area(), [=](int i) { return x.Has(i) ? 1U : 0U; }));
}

template <typename Team>
PORTABLE void Shape(Team& /*team*/, Result& out, Figure x) {
  out.SetNumber(kVec, x.height, x.width);
}

template <typename Team>
PORTABLE void UpperLeft(Team& /*team*/, Result& out, Patch p) {
  if (!p.empty()) out.SetNumber(kVec, p.top, p.left);
}

// Whether `other` has every cell of x, in its colour and with its label.
template <typename Team>
PORTABLE bool IsWithin(Team& team, const Item& x, const Item& other) {
  return x.area() == team.Find(x.area(), [&](int i) {
    if (!x.Has(i)) return false;
    const int twin = other.CellAt(x.top + i / x.width, x.left + i % x.width);
    return twin < 0 || other.cells[twin] != x.cells[i] || other.MemberAt(twin) != x.MemberAt(i);
  });
}

// For two of one kind.
template <typename Team>
PORTABLE bool AreEqual(Team& team, const Item& a, const Item& b) {
  if (a.kind == kObjs) return a.count == b.count && IsWithin(team, a, b) && IsWithin(team, b, a);
  if (a.top != b.top || a.left != b.left || a.height != b.height || a.width != b.width)
    return false;
  return a.area() == team.Find(a.area(), [&](int i) { return a.cells[i] != b.cells[i]; });
}

template <typename Team>
PORTABLE void Equal(Team& team, Result& out, Anything a, Anything b) {
  if (a.kind == b.kind) out.SetInt(AreEqual(team, a, b) ? 1 : 0);
}

}  // namespace tensord::kernels::grid
