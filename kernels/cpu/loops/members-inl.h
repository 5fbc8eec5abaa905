// The loops that write a set's labels, and that find its runs.
// Included once for each of Highway's targets.
#if defined(TENSORD_MEMBERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_MEMBERS_INL_H
#undef TENSORD_MEMBERS_INL_H
#else
#define TENSORD_MEMBERS_INL_H
#endif

#include <algorithm>

#include "kernels/cpu/loops/boards-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {

// A grid's runs of cells that belong together within a row, numbered in reading order. Each has a
// parent that is no later than itself, so the root of a region is its first run.
class Forest {
 public:
  // Takes a quarter of a byte and a label for each cell, rounded up to whole boards, and 8 more.
  Forest(void* memory, int area)
      : boards_(static_cast<Starts*>(memory)),
        parents_(reinterpret_cast<Label*>(boards_ + (area + kBoardCells - 1) / kBoardCells)) {}

  // For each board in turn.
  void AddRuns(int first_cell, Board starts) {
    boards_[first_cell / kBoardCells] = {starts, runs_ - 1};
    const auto first = static_cast<Label>(runs_);
    Label* const fresh = parents_ + runs_;
    for (Label i = 0; i < kBoardCells; ++i) fresh[i] = first + i;
    runs_ += std::popcount(starts);
  }

  // Joins each of these cells with the one that is `distance` before it. The first link of
  // a run needs no search.
  template <bool kFirstLinks = false>
  void Link(int first_cell, Board cells, int distance) {
    const Starts own = boards_[first_cell / kBoardCells];
    for (; cells != 0; cells &= cells - 1) {
      const unsigned other = first_cell + std::countr_zero(cells) - distance;
      const Starts above = boards_[other / kBoardCells];
      const unsigned a = own.before + std::popcount(own.cells & (cells ^ (cells - 1)));
      const unsigned b = above.before + std::popcount(above.cells << (~other % kBoardCells));
      if (kFirstLinks) {
        parents_[a] = parents_[b];
      } else {
        Unite(a, b);
      }
    }
  }

  // Puts the number of each run's region in place of its parent, and counts the regions.
  int Number() {
    int count = 0;
    for (int run = 0; run < runs_; ++run) {
      const int parent = parents_[run];
      parents_[run] = static_cast<Label>(count);
      parents_[run] = parents_[parent];
      count += parent == run ? 1 : 0;
    }
    return count;
  }

  // Then labels the cells, eight at a time, from the eight runs that those can be in.
  void Spread(const Color* keys, int area, Label* labels) const {
    int run = -1;
    for (int i = 0; i < area; i += 8) {
      const auto starts = reinterpret_cast<const uint8_t*>(&boards_[i / kBoardCells])[i / 8 % 8];
      const Piece numbers = LoadPiece(parents_ + run + (starts & 1));
      const Piece present = LoadPiece(keys + i) >= 0;
      StorePiece(labels + i,
                 Pick(numbers, LoadPiece(&kSpreads[starts >> 1])) & Zip<0>(present, present));
      run += std::popcount(starts);
    }
  }

 private:
  struct Starts {
    Board cells;
    // The last run of the earlier boards.
    int before;
  };

  // By the starts among the last seven of eight cells: the bytes of each one's label.
  static constexpr auto kSpreads = [] {
    std::array<std::array<uint8_t, kPiece>, 128> spreads = {};
    for (unsigned starts = 0; starts < spreads.size(); ++starts) {
      for (int i = 0; i < kPiece; ++i) {
        spreads[starts][i] = 2 * std::popcount(starts & ((1U << i / 2) - 1)) + i % 2;
      }
    }
    return spreads;
  }();

  // Rem's algorithm: it climbs from both, and splices the later path into the earlier.
  void Unite(unsigned a, unsigned b) {
    while (parents_[a] != parents_[b]) {
      if (parents_[a] < parents_[b]) std::swap(a, b);
      const unsigned parent = std::exchange(parents_[a], parents_[b]);
      if (parent == a) return;
      a = parent;
    }
  }

  Starts* const boards_;
  Label* const parents_;
  int runs_ = 0;
};

// Bit boards find the runs, and one link for each pair that touch, 64 cells at a time whatever the
// shape. Only those links are taken one by one.
inline int LabelRegions(const Item& g, grid::Joining joining, Color* cells, Label* labels,
                        unsigned* scratch) {
  // Neighbours belong together if their keys are equal. Absent ones stand above the first row.
  constexpr int kMargin = grid::kMaxSide + kBoardCells;
  Color* const keys = reinterpret_cast<Color*>(scratch) + kMargin;
  const int area = g.area();
  const int width = g.width;
  const Color* const colors = g.cells;
  for (int i = 0; i <= width; i += kBoardCells) {
    std::memset(keys - i - kBoardCells, grid::kAbsent, kBoardCells);
  }
  const hn::ScalableTag<Color> d;
  const auto telling = hn::Set(d, joining.same_color ? ~0 : grid::kAbsent << 7);
  int end = 0;
  for (; end < area; end += kBoardCells) {
    for (size_t i = end; i < size_t{kBoardCells} + end; i += hn::Lanes(d)) {
      const auto color = hn::LoadU(d, colors + i);
      const auto cell = hn::Or(color, hn::VecFromMask(d, color == hn::Set(d, joining.background)));
      hn::StoreU(cell, d, cells + i);
      hn::StoreU(hn::And(cell, telling), d, keys + i);
    }
  }

  Forest forest(keys + end, area);
  Column leftmost(0, width);
  Column rightmost(width - 1, width);
  for (int i = 0; i < area; i += kBoardCells) {
    const Color* const own = keys + i;
    const Board present = Present(own) & First(area - i);
    const Board inner = present & ~leftmost.Next();
    const Board west = inner & Same(own, own - 1);
    const Board north = present & Same(own, own - width);
    const Board northwest = inner & Same(own, own - width - 1);
    forest.AddRuns(i, present & ~west);
    forest.Link<true>(i, north & ~west, width);
    forest.Link(i, north & west & ~northwest, width);
    if (!joining.diagonal) continue;
    const Board northeast = present & ~rightmost.Next() & Same(own, own - width + 1);
    forest.Link(i, northwest & ~north & ~west, width + 1);
    forest.Link(i, northeast & ~north & ~(west >> 1), width - 1);
  }
  const int count = forest.Number();
  forest.Spread(keys, area, labels);
  return count;
}

// Writes a set from each cell's colour and `member(i)`, which is negative for those left out. The
// cells come first, since their last piece reaches into the labels.
template <typename Member>
HWY_INLINE void WriteSet(const Color* colors, int area, Member member, Color* cells,
                         Label* labels) {
  for (int i = 0; i < area; i += kPiece) {
    StorePiece(cells + i, LoadPiece(colors + i) | (member(i) < 0));
  }
  for (int i = 0; i < area; i += kPiece) {
    const Piece number = member(i) & (LoadPiece(cells + i) >= 0);
    StorePiece(labels + i, Zip<0>(number, Piece{}));
    StorePiece(labels + i + kPiece / 2, Zip<1>(number, Piece{}));
  }
}

inline int LabelColors(const Item& g, Color background, Color* cells, Label* labels) {
  const int area = g.area();
  const Color* const colors = g.cells;
  constexpr int kNever = grid::kMaxArea;
  int firsts[grid::kColors];
  std::ranges::fill(firsts, kNever);
  for (int i = (area - 1) / kBoardCells * kBoardCells; i >= 0; i -= kBoardCells) {
    for (Color color = 0; color < grid::kColors; ++color) {
      const Board found = Colored(colors + i, color) & First(area - i);
      const int first = i + std::countr_zero(found);
      firsts[color] = std::min(firsts[color], first | (found == 0) * kNever);
    }
  }
  if (background >= 0) firsts[background] = kNever;
  Piece members = ~Piece{};
  int count = 0;
  for (int color = 0; color < grid::kColors; ++color) {
    int earlier = 0;
    for (const int first : firsts) earlier += first < firsts[color] ? 1 : 0;
    members[color] = static_cast<Color>(earlier | -(firsts[color] == kNever));
    count += firsts[color] == kNever ? 0 : 1;
  }
  WriteSet(
      colors, area, [=](int i) HWY_ATTR { return Pick(members, LoadPiece(colors + i) & 15); },
      cells, labels);
  return count;
}

inline int CopyFlagged(const Item& s, unsigned* flags, Color* cells, Label* labels) {
  const int area = s.area();
  const int members = s.count;
  const Color* const colors = s.cells;
  const Label* const old = s.labels();
  int* const numbers = reinterpret_cast<int*>(flags);
  int count = 0;
  for (int member = 0; member < members; ++member) {
    const int flag = numbers[member];
    numbers[member] = count | (flag - 1);
    count += flag;
  }
  if (members > INT8_MAX) {
    for (int i = 0; i < area; ++i) {
      const int number = numbers[std::min<int>(old[i], members - 1)];
      cells[i] = static_cast<Color>(colors[i] | number >> 31);
      labels[i] = static_cast<Label>(number & ~(cells[i] >> 7));
    }
    return count;
  }
  Color table[INT8_MAX + 1] = {};
  std::copy_n(numbers, members, table);
  const auto member = [&](int i) HWY_ATTR {
    const Piece label = __builtin_shufflevector(LoadPiece(old + i), LoadPiece(old + i + 8), 0, 2, 4,
                                                6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    Piece number = {};
    for (int first = 0; first < members; first += kPiece) {
      const Piece picked = Pick(LoadPiece(table + first), label & 15);
      number = label >= static_cast<Color>(first) ? picked : number;
    }
    return number;
  };
  WriteSet(colors, area, member, cells, labels);
  return count;
}

inline void FindRuns(const Item& s, RunEnds* ends) {
  const int area = s.area();
  const Label* const labels = s.labels();
  Column leftmost(0, s.width);
  for (int i = 0; i < area; i += kBoardCells) {
    const Color* const cells = s.cells + i;
    const Board present = Present(cells) & First(area - i);
    const Board west = present & ~(leftmost.Next() | 1) & Same(cells, cells - 1) &
                       Same(labels + i, labels + i - 1);
    *ends++ = {present & ~west, present & ~(west >> 1)};
  }
}

}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
