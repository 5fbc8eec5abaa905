// Holds the CPU's Team, on each instruction set, to one that only has the plainest loops. Every row
// is a heap block of its own, so that a sanitizer sees a vector that reaches too far.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <array>
#include <bit>
#include <random>
#include <vector>

#include "kernels/cpu/grid/team.h"
#include "kernels/grid/task.h"
#include "tests/server/targets.h"

namespace tensord::kernels::grid {
namespace {

// Not a LoneTeam, so none of that one's overloads apply.
struct PlainTeam {
  using Lone = cpu::LoneTeam;

  static void ForEach(int count, auto body) { Lone::ForEach(count, body); }
  static void ForEachCell(int height, int width, auto body) {
    Lone::ForEachCell(height, width, body);
  }
  static int Find(int count, auto test) { return Lone::Find(count, test); }
  static unsigned Sum(int count, auto term) { return Lone::Sum(count, term); }
  static unsigned Max(int count, auto term) { return Lone::Max(count, term); }
  static constexpr auto Accumulate = Lone::Accumulate;
  static constexpr auto Add = Lone::Add;
  static constexpr auto Raise = Lone::Raise;
  static constexpr auto Or = Lone::Or;
  static constexpr auto Fill = Lone::Fill;

  static void Copy(Color* to, int pitch, int height, int width, View from) {
    ForEachCell(height, width, [=](int y, int x) {
      to[y * pitch + x] = from.first[y * from.row_stride + x * from.stride];
    });
  }

  static Box Bounds(const Color* cells, int height, int width) {
    int top = height, left = width, bottom = 0, right = 0;
    ForEachCell(height, width, [&](int y, int x) {
      if (cells[y * width + x] < 0) return;
      top = Least(top, y);
      left = Least(left, x);
      bottom = y + 1;
      right = Greatest(right, x + 1);
    });
    return bottom == 0 ? Box() : Box{top, left, bottom - top, right - left};
  }

  static Counts CountColors(const Color* cells, int count) {
    Counts counts = {};
    ForEach(count, [&](int i) {
      if (cells[i] >= 0 && cells[i] < kColors) ++counts.of[cells[i]];
    });
    return counts;
  }

  // By flooding.
  int LabelRegions(const Grid& g, Joining joining, Color* cells, Label* labels) const {
    Fill(cells, g.area(), kAbsent);
    std::fill_n(labels, g.area(), 0);
    int count = 0;
    unsigned* top = scratch;
    const auto reach = [&](int cell) {
      if (cells[cell] >= 0 || g.cells[cell] == joining.background) return false;
      cells[cell] = g.cells[cell];
      labels[cell] = static_cast<Label>(count);
      *top++ = cell;
      return true;
    };
    for (int first = 0; first < g.area(); ++first) {
      if (!reach(first)) continue;
      while (top != scratch) {
        const auto cell = static_cast<int>(*--top);
        ForEachCell(3, 3, [&](int y, int x) {
          const int other = g.CellAt(cell / g.width + y - 1, cell % g.width + x - 1);
          if (other < 0 || (!joining.diagonal && y != 1 && x != 1)) return;
          if (!joining.same_color || g.cells[other] == g.cells[cell]) reach(other);
        });
      }
      ++count;
    }
    return count;
  }

  unsigned* Scratch(int /*words*/) const { return scratch; }

  unsigned* scratch;
};

// One item.
using Row = std::vector<int>;

Row NumberRow(Kind kind, int row, int column) {
  Row words = {kind, 0, row, column};
  words.resize(RowWords(kind, 0));
  return words;
}
Row IntRow(int value) { return NumberRow(kInt, value, value); }

int RoomFor(int area) { return (area + kRoomStep - 1) / kRoomStep * kRoomStep; }

Row GridRow(int height, int width, auto color) {
  Row words(RowWords(kGrid, RoomFor(height * width)));
  Result out(words.data(), kMaxArea);
  out.Begin(kGrid, height, width);
  PlainTeam team = {};
  PlainTeam::ForEachCell(height, width, [&](int y, int x) {
    out.cells()[y * width + x] = static_cast<Color>(color(y, x));
  });
  out.WriteHeader(team);
  return words;
}

using Operands = std::initializer_list<std::reference_wrapper<const Row>>;

// `litter` is what the memory held before.
Row RunOp(bool plainly, Op op, int words, Operands operands, int litter) {
  Row output(words, litter);
  Job job = {op, 1, words, output.data()};
  Source* source = job.sources;
  for (const Row& row : operands) {
    *source++ = {std::bit_cast<Wide>(row.data()), 1, static_cast<int>(row.size())};
  }
  std::vector<unsigned> scratch(ScratchWords(job), litter);
  if (plainly) {
    PlainTeam team = {scratch.data()};
    RunTask(team, job, 0, nullptr);
  } else {
    const auto always = [] { return true; };
    cpu::LoneTeam team(scratch.data(), true, always);
    RunTask(team, job, 0, nullptr);
  }
  return output;
}

class GridLoops : public OnEachTarget {
 protected:
  int Below(int end) { return static_cast<int>(random_() % end); }
  Row AnyColor() { return IntRow(Below(3)); }

  // Noise, blocks, or specks on a background.
  Row AnyGrid(int height, int width) {
    const int colors = std::array{2, 3, kColors}[Below(3)];
    const int block = 1 + Below(4);
    const int rarity = std::array{1, 1, 3, 40}[Below(4)];
    std::vector<int> blocks(height * width);
    for (int& color : blocks) color = Below(rarity) == 0 ? Below(colors) : 0;
    return GridRow(height, width,
                   [&](int y, int x) { return blocks[y / block * width + x / block]; });
  }

  // The result of an op. Forged operands may give any, but never one that shows what memory held.
  Row Check(Op op, Kind kind, int room, Operands operands) {
    const int words = RowWords(kind, Least(room, kMaxArea));
    Row result = RunOp(false, op, words, operands, 0x01020304);
    EXPECT_TRUE(result == RunOp(!forges_, op, words, operands, -1))
        << "op " << static_cast<int>(op);
    return forges_ ? Forge(result) : result;
  }

  Row Forge(Row row) {
    for (size_t i = kHeaderWords; i < row.size(); i += 1 + Below(4)) row[i] = random_();
    return row;
  }

  void CheckGeometry(const Row& g, const Row& other, int room) {
    using enum Op;
    for (const Op op :
         {kHMirror, kVMirror, kDMirror, kCMirror, kRot90, kRot180, kRot270, kTrim, kCompress}) {
      Check(op, kGrid, room, {g});
    }
    for (int n = 0; n < 4; ++n) {
      const Row number = IntRow(n);
      Check(kHalf, kGrid, room, {g, number});
      Check(kDownscale, kGrid, room, {g, number});
    }
    const int n = 1 + Below(Below(2) == 0 ? 3 : 20);
    const Row factor = IntRow(n);
    Check(kUpscale, kGrid, room * n * n, {g, factor});
    Check(kHConcat, kGrid, 2 * room, {g, other});
    Check(kVConcat, kGrid, 2 * room, {g, other});
  }

  void CheckPatches(const Row& g, const Row& o, const Row& p, int room) {
    using enum Op;
    const Row k = AnyColor();
    const Row offset = NumberRow(grid::kVec, Below(7) - 3, Below(7) - 3);
    const Row moved = Check(kShift, kObj, room, {o, offset});
    for (const Op op : {kFill, kUnderfill}) Check(op, kGrid, room, {g, k, moved});
    for (const Op op : {kPaint, kCover}) Check(op, kGrid, room, {g, moved});
    Check(kMove, kGrid, room, {g, o, offset});
    Check(kSubgrid, kGrid, room, {o, g});
    Check(kOccurrences, kCells, room, {g, o});
    Check(kDelta, kCells, room, {o});
    Check(kRecolor, kObj, room, {k, o});
    Check(kLeastColor, kInt, 0, {o});
    for (const Op op : {kCombine, kIntersection, kDifference}) Check(op, kObj, room, {moved, p});
  }

  void CheckSet(const Row& g, const Row& s, const Row& other, int room) {
    using enum Op;
    const Row k = AnyColor();
    const Row key = IntRow(Below(9));
    Check(kSizeFilter, kObjs, room, {s, k});
    Check(kLargestMember, kInt, 0, {s});
    Check(kEqual, kInt, 0, {s, other});
    for (const Op op : {kIntersection, kDifference}) Check(op, kObjs, room, {s, other});
    const Row some = Check(kColorFilter, kObjs, room, {s, k});
    CheckPatches(g, Check(kArgMax, kObj, room, {s, key}), Check(kMerge, kObj, room, {some}), room);
  }

  void CheckAll(const Row& g) {
    using enum Op;
    const Item size = TrustedItem(g.data());
    SCOPED_TRACE(testing::Message() << size.height << " by " << size.width);
    const int room = RoomFor(size.area());
    const Row other = AnyGrid(size.height, size.width);
    const Row k = AnyColor();
    const Row fresh = IntRow(7);
    CheckGeometry(g, other, room);
    for (const Op op : {kReplace, kSwitch}) Check(op, kGrid, room, {g, k, fresh});
    Check(kCellwise, kGrid, room, {g, other, k});
    Check(kOfColor, kCells, room, {g, k});
    std::vector<Row> sets = {Check(kPartition, kObjs, room, {g}),
                             Check(kFgPartition, kObjs, room, {g})};
    for (int mode = 0; mode < 8; ++mode) {
      const Row number = IntRow(mode);
      sets.push_back(Check(kObjects, kObjs, room, {g, number}));
    }
    CheckSet(g, sets[6 + Below(4)], sets[Below(10)], room);
    CheckSet(g, sets[Below(6)], sets[Below(10)], room);
  }

  std::mt19937 random_;
  bool forges_ = false;
};

INSTANTIATE_TEST_SUITE_P(EachTarget, GridLoops, testing::ValuesIn(Targets()), TargetName);

// Those that fill their room leave a loop the least to spare.
constexpr std::array<std::pair<int, int>, 12> kShapes = {{{1, 1},
                                                          {1, 256},
                                                          {256, 1},
                                                          {128, 2},
                                                          {16, 16},
                                                          {32, 32},
                                                          {17, 15},
                                                          {31, 33},
                                                          {2, 64},
                                                          {65, 7},
                                                          {3, 85},
                                                          {3, 213}}};

TEST_P(GridLoops, EqualPlainOnes) {
  for (const auto& [height, width] : kShapes) CheckAll(AnyGrid(height, width));
  for (int i = 0; i < 30; ++i) CheckAll(AnyGrid(1 + Below(20), 1 + Below(40)));
}

TEST_P(GridLoops, LabelTheLargestGrids) {
  const auto checkerboard = [](int y, int x) { return (y + x) % 2; };
  const auto spiral = [](int y, int x) {
    const int ring = Least(Least(y, kMaxSide - 1 - y), Least(x, kMaxSide - 1 - x));
    return (ring + (x == ring && y == ring + 1 ? 1 : 0)) % 2;
  };
  const Row size = IntRow(0);
  for (const auto& [g, mode] : {std::pair(GridRow(kMaxSide, kMaxSide, checkerboard), IntRow(4)),
                                std::pair(GridRow(kMaxSide, kMaxSide, spiral), IntRow(7))}) {
    const Row s = Check(Op::kObjects, kObjs, kMaxArea, {g, mode});
    Check(Op::kArgMax, kObj, kMaxArea, {s, size});
  }
}

TEST_P(GridLoops, ShowNothingOfMemoryForForgedCells) {
  forges_ = true;
  for (const auto& [height, width] : kShapes) CheckAll(Forge(AnyGrid(height, width)));
}

}  // namespace
}  // namespace tensord::kernels::grid
