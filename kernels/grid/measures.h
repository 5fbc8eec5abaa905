// The ops that give a number for a grid, a patch or a set.
#pragma once

#include "kernels/grid/team.h"

namespace tensord::kernels::grid {

// Of the colours that are present, or kAbsent. The lowest wins a tie.
template <bool kMost, typename Team>
PORTABLE_CALL Color ExtremeColor(Team& team, const Item& x) {
  const Counts counts = team.CountColors(x.cells, x.area());
  // A count lies above its colour, so that one comparison settles both.
  int best = 0;
  for (int color = 0; color < kColors; ++color) {
    const int count = counts.of[color];
    const int merit = (kMost || count == 0 ? count : kMaxArea + 1 - count) << 4 | (15 - color);
    best = Greatest(best, merit);
  }
  return best >> 4 == 0 ? kAbsent : static_cast<Color>(15 - (best & 15));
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

// Overloadable.
template <typename Team, typename Element>
PORTABLE bool AreSame(Team& team, const Element* a, const Element* b, int count) {
  return count == team.Find(count, [=](int i) { return a[i] != b[i]; });
}

// For two of one kind.
template <typename Team>
PORTABLE bool AreEqual(Team& team, const Item& a, const Item& b) {
  if (a.top != b.top || a.left != b.left || a.height != b.height || a.width != b.width) {
    return a.kind == kObjs && a.count == b.count && IsWithin(team, a, b) && IsWithin(team, b, a);
  }
  if (a.area() == 0) return true;
  return AreSame(team, a.cells, b.cells, a.area()) &&
         (a.kind != kObjs || AreSame(team, a.labels(), b.labels(), a.area()));
}

template <typename Team>
PORTABLE void Equal(Team& team, Result& out, Anything a, Anything b) {
  if (a.kind == b.kind) out.SetInt(AreEqual(team, a, b) ? 1 : 0);
}

}  // namespace tensord::kernels::grid
