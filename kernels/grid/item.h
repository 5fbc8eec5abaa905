// One value of a batch of grids, patches, sets or numbers, and how it lies in a row of int32.
// docs/grid.md describes the same layout for clients.
//
// The files of this directory are compiled twice: for the CPU, and as part of a GPU kernel's text.
// So they are C++17, and use no library.
#pragma once

#ifndef PORTABLE
#define PORTABLE inline
// For a large function with many callers, of which a GPU kernel keeps one copy.
#define PORTABLE_CALL inline
#endif

namespace tensord::kernels::grid {

// A byte that is negative where a patch has no cell. The cells of a Kind::kCells are 0.
using Color = signed char;
using Label = unsigned short;
using Wide = long long;

inline constexpr Color kAbsent = -1;
inline constexpr int kColors = 10;
inline constexpr int kMaxSide = 256;
inline constexpr int kMaxArea = kMaxSide * kMaxSide;
inline constexpr int kLeastCoordinate = -32768;
inline constexpr int kGreatestCoordinate = 32767;

enum Kind : unsigned char { kFailed, kInt, kVec, kGrid, kCells, kObj, kObjs };

PORTABLE constexpr unsigned Bit(Kind kind) { return 1U << kind; }

// The cells follow it, row by row with no gaps. For a set, a label for each follows at the next
// word: the number of its member, or 0 where it is absent. The rest of the row is zeros.
struct Header {
  unsigned kind : 8;
  // Of a set's members.
  unsigned count : 24;
  // A patch's box is tight, but a set's may be any that holds it. If empty, both have no box.
  unsigned short height;
  unsigned short width;
  // The box's top left, or a vec, or in both places an int.
  int row;
  int column;
};

inline constexpr int kHeaderWords = 4;
// A row has room for a multiple of so many cells, so that what is left over can tell its kind.
inline constexpr int kRoomStep = 128;

PORTABLE constexpr int BytesPerCell(Kind kind) { return kind == kObjs ? 3 : 1; }
PORTABLE constexpr int RowWords(Kind kind, int room) {
  return kHeaderWords * kind + (kind >= kGrid ? BytesPerCell(kind) * room / 4 : 0);
}
PORTABLE constexpr Kind KindOfRow(int words) {
  return static_cast<Kind>(words % (kRoomStep / 4) / kHeaderWords);
}
PORTABLE constexpr int RoomOfRow(int words) {
  return words / (kRoomStep / 4) * kRoomStep / BytesPerCell(KindOfRow(words));
}
PORTABLE constexpr int LabelOffset(int area) { return (area + 3) / 4 * 4; }

template <typename Number>
PORTABLE constexpr Number Least(Number a, Number b) {
  return b < a ? b : a;
}
template <typename Number>
PORTABLE constexpr Number Greatest(Number a, Number b) {
  return a < b ? b : a;
}

struct Box {
  int top = 0;
  int left = 0;
  int height = 0;
  int width = 0;

  PORTABLE int bottom() const { return top + height; }
  PORTABLE int right() const { return left + width; }
  PORTABLE int area() const { return height * width; }
  PORTABLE bool empty() const { return height <= 0 || width <= 0; }
};

// A row may hold any bytes. Its box and count are checked as it is read. Its cells are not, so an
// op must stay in bounds whatever they are.
struct Item : Box {
  Kind kind = kFailed;
  int count = 0;
  const Color* cells = nullptr;

  PORTABLE int row() const { return top; }
  PORTABLE int column() const { return left; }
  PORTABLE int value() const { return top; }
  PORTABLE bool IsColor() const { return value() >= 0 && value() < kColors; }

  PORTABLE bool Has(int cell) const { return cells[cell] >= 0; }
  PORTABLE const Label* labels() const {
    return reinterpret_cast<const Label*>(cells + LabelOffset(area()));
  }
  PORTABLE int MemberAt(int cell) const { return Least<int>(labels()[cell], count - 1); }
  // The cell that it has at a position, or -1.
  PORTABLE int CellAt(int y, int x) const {
    if (y < top || y >= bottom() || x < left || x >= right()) return -1;
    const int cell = (y - top) * width + (x - left);
    return Has(cell) ? cell : -1;
  }
};

// An op's parameter, which fails the item unless its argument is of one of these kinds.
template <Kind... kKinds>
struct Of : Item {
  PORTABLE static bool Accepts(const Item& item) { return ((item.kind == kKinds) || ...); }
};

using Int = Of<kInt>;
using Vec = Of<kVec>;
using Number = Of<kInt, kVec>;
using Grid = Of<kGrid>;
using Obj = Of<kObj>;
using Objs = Of<kObjs>;
using Patch = Of<kCells, kObj>;
using Colored = Of<kGrid, kObj>;
using Figure = Of<kGrid, kCells, kObj>;
using Collection = Of<kCells, kObj, kObjs>;
using Sized = Of<kGrid, kCells, kObj, kObjs>;
using Anything = Of<kInt, kVec, kGrid, kCells, kObj, kObjs>;

// An int from 0 to 9.
struct Paint : Item {
  PORTABLE static bool Accepts(const Item& item) { return item.kind == kInt && item.IsColor(); }
  PORTABLE Color color() const { return static_cast<Color>(value()); }
};

// An int from 0 up to, but without, the count.
template <typename Enum, int kCount>
struct Choice : Item {
  PORTABLE static bool Accepts(const Item& item) {
    return item.kind == kInt && item.value() >= 0 && item.value() < kCount;
  }
  PORTABLE Enum chosen() const { return static_cast<Enum>(value()); }
};

PORTABLE bool FitsCoordinates(Wide first, Wide count) {
  return first >= kLeastCoordinate && first + count - 1 <= kGreatestCoordinate;
}

PORTABLE Item NumberItem(Kind kind, int row, int column) {
  return {{row, kind == kInt ? row : column, 0, 0}, kind, 0, nullptr};
}

// For a row that a Result wrote, which needs no checks.
PORTABLE Item TrustedItem(const int* row) {
  const Header& header = *reinterpret_cast<const Header*>(row);
  return {{header.row, header.column, header.height, header.width},
          static_cast<Kind>(header.kind),
          static_cast<int>(header.count),
          reinterpret_cast<const Color*>(row + kHeaderWords)};
}

// Each case builds its own Item: a CPU is slow to copy one that it has just written field by field.
PORTABLE Item ReadItem(const int* row, int words) {
  const Header& header = *reinterpret_cast<const Header*>(row);
  const Kind kind = KindOfRow(words);
  if (header.kind != kind || kind == kFailed || kind > kObjs) return {};
  if (kind < kGrid) return NumberItem(kind, header.row, header.column);
  const auto* const cells = reinterpret_cast<const Color*>(row + kHeaderWords);
  const int height = header.height;
  const int width = header.width;
  const int count = kind == kObjs ? static_cast<int>(header.count) : 0;
  if (height == 0 || width == 0 || (kind == kObjs && count == 0)) {
    return {{}, kind == kGrid ? kFailed : kind, 0, cells};
  }
  const int top = kind == kGrid ? 0 : header.row;
  const int left = kind == kGrid ? 0 : header.column;
  if (height > kMaxSide || width > kMaxSide || height * width > RoomOfRow(words) ||
      count > height * width || !FitsCoordinates(top, height) || !FitsCoordinates(left, width)) {
    return {};
  }
  return {{top, left, height, width}, kind, count, cells};
}

}  // namespace tensord::kernels::grid
