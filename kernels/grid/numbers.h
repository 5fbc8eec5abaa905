// The ops on ints and vecs. An int meets a vec as one with two equal parts, which is how it lies.
// Truth is an int that is not 0.
#pragma once

#include "kernels/grid/team.h"

namespace tensord::kernels::grid {

enum class Arithmetic : unsigned char { kAdd, kSubtract, kMultiply, kDivide };

template <typename Team, Arithmetic kOp>
PORTABLE void Calculate(Team& /*team*/, Result& out, Number a, Number b) {
  if (kOp == Arithmetic::kDivide && (b.row() == 0 || b.column() == 0)) return;
  const auto part = [](Wide x, Wide y) {
    if (kOp == Arithmetic::kAdd) return x + y;
    if (kOp == Arithmetic::kSubtract) return x - y;
    if (kOp == Arithmetic::kMultiply) return x * y;
    return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
  };
  out.SetNumber(Greatest(a.kind, b.kind), part(a.row(), b.row()), part(a.column(), b.column()));
}

template <typename Team>
PORTABLE void Negate(Team& /*team*/, Result& out, Number x) {
  out.SetNumber(x.kind, -Wide{x.row()}, -Wide{x.column()});
}

enum class Relation : unsigned char { kGreater, kLess, kBoth, kEither };

template <typename Team, Relation kRelation>
PORTABLE void Relate(Team& /*team*/, Result& out, Int a, Int b) {
  const bool holds[] = {a.value() > b.value(), a.value() < b.value(),
                        a.value() != 0 && b.value() != 0, a.value() != 0 || b.value() != 0};
  out.SetInt(holds[static_cast<int>(kRelation)] ? 1 : 0);
}

template <typename Team>
PORTABLE void Flip(Team& /*team*/, Result& out, Int x) {
  out.SetInt(x.value() == 0 ? 1 : 0);
}

template <typename Team>
PORTABLE void MakeVec(Team& /*team*/, Result& out, Int row, Int column) {
  out.SetNumber(kVec, row.value(), column.value());
}

template <typename Team, bool kRow>
PORTABLE void PartOfVec(Team& /*team*/, Result& out, Vec v) {
  out.SetInt(kRow ? v.row() : v.column());
}

template <typename Team>
PORTABLE void CopyItem(Team& team, Result& out, const Item& x) {
  if (x.kind == kFailed) return;
  if (x.kind < kGrid) return out.SetNumber(x.kind, x.row(), x.column());
  if (!out.Begin(x.kind, x)) return;
  team.Copy(out.cells(), x.width, x.height, x.width, ViewOf(x));
  if (x.kind != kObjs) return;
  team.ForEach(x.area(), [=, labels = out.labels()](int i) { labels[i] = x.MemberAt(i); });
  out.SetCount(x.count);
}

template <typename Team>
PORTABLE void Branch(Team& team, Result& out, Int condition, Anything a, Anything b) {
  if (a.kind == b.kind) CopyItem(team, out, condition.value() != 0 ? a : b);
}

}  // namespace tensord::kernels::grid
