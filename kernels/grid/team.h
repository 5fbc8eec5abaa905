// What the ops ask of a back end, and how they hand it their result.
//
// A Team is the threads that work on one item: one on the CPU, a warp on a GPU. They all run an
// op's code, with equal values, and divide the work only inside these calls. Each call but the
// three on single words returns once all have done their part, and all see what was written.
//
//   ForEach(count, body(i))
//   ForEachCell(height, width, body(y, x))
//   int Find(count, test(i))             The first that passes, or `count`.
//   unsigned Sum(count, term(i))
//   unsigned Max(count, term(i))         0 for none.
//   Accumulate(words, count)             Each word becomes the sum of those up to and with it.
//   Add(word, n), Raise(word, n), Or(word, n)   For a body: others may name the same word.
//   Fill(to, count, color)
//   Copy(to, pitch, height, width, View from)   Where rows have gaps, `from` has a stride of 1.
//   Box Bounds(cells, height, width)     The tight box of those that are present; Box() for none.
//   Counts CountColors(cells, count)     Ignores any byte that is no colour.
//   int LabelRegions(grid, Joining, cells, labels)
//       Numbers the grid's regions by their first cells, writes them as a set, and counts them.
//   unsigned* Scratch(words)             At most ScratchWords. It takes back what it gave before.
//
// The functions marked "Overloadable" are written with those calls. A back end that can do better
// overloads them for its Team.
#pragma once

#include "kernels/grid/item.h"

namespace tensord::kernels::grid {

// Cells with any strides.
struct View {
  const Color* first;
  int row_stride;
  int stride;
};

PORTABLE View ViewOf(const Item& x, int top = 0, int left = 0) {
  return {x.cells + top * x.width + left, x.width, 1};
}

struct Counts {
  int of[kColors];
};

// Whether a flag was set, once Accumulate has added them up.
PORTABLE bool Stays(const unsigned* sums, int i) { return sums[i] > (i > 0 ? sums[i - 1] : 0); }

// Which neighbours belong to one region.
struct Joining {
  bool same_color;
  bool diagonal;
  // Cells of this colour belong to no region. With kAbsent, none is left out.
  Color background;
};

// Overloadable. Zeroes what a result leaves of its row, which no op will read.
template <typename Team>
PORTABLE void ClearRoom(Team& team, Color* room, int bytes) {
  team.Fill(room, bytes, 0);
}

// An op's result. It has failed unless the op begins it.
class Result {
 public:
  PORTABLE Result(int* row, int room) : row_(row), room_(room) {}

  // Fails a result of any other size before its cells are worked out.
  PORTABLE void Expect(const Box& box) { expected_ = box; }

  // False if the box is past the limits or the room. The header keeps a size that only lacks room.
  PORTABLE_CALL bool Begin(Kind kind, Wide height, Wide width, Wide top = 0, Wide left = 0) {
    if (height <= 0 || width <= 0) {
      if (kind != kGrid) kind_ = kind;
      return false;
    }
    if (height > kMaxSide || width > kMaxSide) return false;
    if (!FitsCoordinates(top, height) || !FitsCoordinates(left, width)) return false;
    const bool is_expected = height == expected_.height && width == expected_.width;
    if (!is_expected && !expected_.empty()) return false;
    box_.height = static_cast<int>(height);
    box_.width = static_cast<int>(width);
    if (area() > room_) return false;
    kind_ = kind;
    box_.top = static_cast<int>(top);
    box_.left = static_cast<int>(left);
    return true;
  }
  PORTABLE bool Begin(Kind kind, const Box& box) {
    return Begin(kind, box.height, box.width, box.top, box.left);
  }
  PORTABLE void SetCount(int count) {
    count_ = count;
    if (count == 0) box_ = {};
  }
  // Fails if a part does not fit in 32 bits.
  PORTABLE void SetNumber(Kind kind, Wide row, Wide column) {
    if (row != static_cast<int>(row) || column != static_cast<int>(column)) return;
    kind_ = kind;
    box_ = {static_cast<int>(row), static_cast<int>(column)};
  }
  PORTABLE void SetInt(Wide value) { SetNumber(kInt, value, value); }

  PORTABLE int height() const { return box_.height; }
  PORTABLE int width() const { return box_.width; }
  PORTABLE int area() const { return height() * width(); }
  PORTABLE Color* cells() const { return reinterpret_cast<Color*>(row_ + kHeaderWords); }
  PORTABLE Label* labels() const { return reinterpret_cast<Label*>(cells() + LabelOffset(area())); }
  PORTABLE Item item() const {
    return {{box_.top, box_.left, height(), width()}, kind_, count_, cells()};
  }

  template <typename Team>
  PORTABLE void WriteHeader(Team& team) const {
    team.ForEach(1, [&](int) {
      *reinterpret_cast<Header*>(row_) = {kind_,
                                          static_cast<unsigned>(count_),
                                          static_cast<unsigned short>(height()),
                                          static_cast<unsigned short>(width()),
                                          box_.top,
                                          box_.left};
    });
  }

  // For a row that a client will see: no byte of it stays as it was.
  template <typename Team>
  PORTABLE void Finish(Team& team, int words) const {
    int used = kind_ == kFailed ? 0 : area();
    if (kind_ == kObjs) {
      team.Fill(cells() + used, LabelOffset(used) - used, 0);
      used = LabelOffset(used) + used * static_cast<int>(sizeof(Label));
    }
    ClearRoom(team, cells() + used, 4 * (words - kHeaderWords) - used);
    WriteHeader(team);
  }

 private:
  int* row_;
  int room_;
  Box expected_;
  Kind kind_ = kFailed;
  int count_ = 0;
  Box box_;
};

// Overloadable. It may go on to a multiple of 32 cells, for which rows and scratch have room.
template <typename Team, typename Body>
PORTABLE void MapCells(Team& team, Color* to, int count, Body color) {
  team.ForEach(count, [=](int i) { to[i] = color(i); });
}

// Overloadable. Long work asks this before about so many cells. After a no, its result is unused.
template <typename Team>
PORTABLE bool MayGoOn(Team& /*team*/, Wide /*cells*/) {
  return true;
}

template <typename Team>
PORTABLE void CopyOut(Team& team, Result& out, Kind kind, const Box& box, View from) {
  if (out.Begin(kind, box)) team.Copy(out.cells(), box.width, box.height, box.width, from);
}

// Makes the result a patch of the cells that are present in a frame, in their tight box.
template <typename Team>
PORTABLE_CALL void TightenPlane(Team& team, Result& out, Kind kind, const Box& frame,
                                const Color* plane) {
  const Box box = team.Bounds(plane, frame.height, frame.width);
  CopyOut(team, out, kind, {frame.top + box.top, frame.left + box.left, box.height, box.width},
          {plane + box.top * frame.width + box.left, frame.width, 1});
}

// The same, for the cells that `color(i)` gives.
template <typename Team, typename Body>
PORTABLE void Tighten(Team& team, Result& out, Kind kind, const Box& frame, Body color) {
  auto* plane = reinterpret_cast<Color*>(team.Scratch((frame.area() + 3) / 4));
  MapCells(team, plane, frame.area(), color);
  TightenPlane(team, out, kind, frame, plane);
}

}  // namespace tensord::kernels::grid
