// Reductions, scans and row kernels.
#include <algorithm>
#include <cmath>

#include "kernels/emit/divide.h"
#include "kernels/emit/tile.h"

namespace tensord::kernels::emit {
namespace {

constexpr TileLimits kAlongTile = {.packets = 4, .register_bytes = 128};
// Each lane of a packet has a state, in registers and then in shared memory.
constexpr TileLimits kAcrossTile = {.packets = 4, .register_bytes = 128, .packet_length = 8};
constexpr int64_t kStateBytes = 16;

// Twice what can be resident, so that the last blocks to finish are a small part of the work.
constexpr int64_t kBlocksPerMultiprocessor = 16;
// In steps of a block's loop. Anything shorter does not repay a second pass.
constexpr int64_t kShortestCutRow = 8;
constexpr int64_t kShortestPiece = 2;
// For each multiprocessor: whole waves, whether three or four are resident. But a scan that is cut
// reads its operand twice, so one that has the fewest is left whole.
constexpr int64_t kScanBlocks = 12;
constexpr int64_t kFewestScanBlocks = 2;

// A thread of a row kernel has 512 bytes of registers. This much may be kept between sweeps, and
// this much may be taken by that and a tile's inputs together.
constexpr int kMostHeldBytes = 256;
constexpr int kMostRowBytes = 352;
// Past this its rounds are not unrolled.
constexpr int kMostRowWeight = 6144;

// The slot that tiles read the most memory from, or the output's if they read none.
int BusiestSlot(const Demand& demand, const Axes& rows, const Axes& columns) {
  int busiest = kOutputSlot;
  int64_t most = 0;
  for (int slot = SlotOf(0); slot < std::ssize(demand.sizes); ++slot) {
    int64_t bytes = demand.sizes[slot];
    for (const Axes* axes : {&rows, &columns}) {
      for (const Axis& axis : *axes) bytes *= axis.strides[slot] == 0 ? 1 : axis.side;
    }
    if (bytes > most) busiest = slot;
    most = std::max(most, bytes);
  }
  return busiest;
}

bool RowsAreAdjacent(const Axes& rows, const Axes& columns, int slot) {
  if (rows.empty() || SizeOf(columns) == 0) return false;
  if (columns.empty()) return true;
  return slot != kOutputSlot && Distance(rows.back(), slot) < Distance(columns.back(), slot);
}

// Such a row takes one packet for each thread, since it would leave most of a larger tile idle.
bool IsShort(int64_t columns, const Form& form) { return columns <= kWarp * form.packet_length; }

// Blocks that cover every row once, and the columns that each takes in a step.
struct Cover {
  Blocks blocks;
  int64_t step;
};

Cover CoverAlong(int64_t rows, int64_t columns, const Form& form, int64_t wanted_blocks) {
  // A warp needs no barrier, so a team grows past one only to fill the GPU.
  const int64_t filling = CeilDiv(wanted_blocks * kThreads, rows);
  const int64_t width = PowerOfTwo(CeilDiv(columns, form.lanes()),
                                   PowerOfTwo(std::max<int64_t>(filling, kWarp), kThreads));
  const int64_t height = TeamsPerBlock(width, rows);
  return {{CeilDiv(rows, height), width, height}, width * form.lanes()};
}

Cover CoverAcross(int64_t rows, int64_t columns, const Form& form) {
  const int64_t packets = CeilDiv(rows, form.packet_length);
  // A few steps each, so that merging the teams is a small part of the work.
  const int64_t teams = CeilDiv(columns, 4 * form.packets);
  const int64_t width = PowerOfTwo(packets, kThreads / PowerOfTwo(teams, kThreads / kWarp));
  const int64_t height = TeamsPerBlock(width, teams);
  return {{CeilDiv(packets, width), width, height}, height * form.packets};
}

// In whole steps.
int64_t ColumnsInPiece(int64_t columns, int64_t step, int64_t wanted_pieces, int64_t most_steps) {
  const int64_t steps = CeilDiv(columns, step);
  const int64_t pieces = steps < kShortestCutRow ? 1 : std::max<int64_t>(wanted_pieces, 1);
  return std::max(std::min(CeilDiv(steps, pieces), most_steps), kShortestPiece) * step;
}

// How many of a row's elements one thread takes. It has few classes, since each is a variant.
int ShareOfRow(int64_t columns, const Target& target) {
  if (target.has_warps) {
    constexpr int kLongest = ir::kMaxRowLength / kRowThreads;
    return columns > ir::kMaxRowLength / 2 ? kLongest : kLongest / 2;
  }
  int share = 4;
  while (int64_t{share} * kThreads < columns) share *= 4;
  return share;
}

}  // namespace

Recipe DivideReduce(const ir::Kernel& kernel, const Geometry& geometry, const Target& target,
                    bool wide) {
  enum Entry { kFirst, kPieces };
  const ir::Instruction& reduce = kernel.program[Find(kernel, Kind::kReduce)];
  const Demand demand(kernel, Slice(kernel, Only(reduce.args[0])));
  Axes row_axes = AxesOf(geometry, 0, geometry.row_rank);
  Axes column_axes = AxesOf(geometry, geometry.row_rank, static_cast<int>(geometry.shape.size()));
  const int64_t rows = SizeOf(row_axes);
  const int64_t columns = SizeOf(column_axes);

  const int busiest = BusiestSlot(demand, row_axes, column_axes);
  SortBy(row_axes, busiest);
  const bool counts_positions =
      reduce.reduction == ir::ReduceOp::kArgMin || reduce.reduction == ir::ReduceOp::kArgMax;
  if (!counts_positions) SortBy(column_axes, busiest);
  const bool across = RowsAreAdjacent(row_axes, column_axes, busiest);
  const Space space(geometry, across ? column_axes : row_axes, across ? row_axes : column_axes);

  Recipe recipe;
  Form& form = recipe.form = space.FormFor(across ? Method::kReduceAcross : Method::kReduceAlong);
  form.wide = form.wide || wide;
  ChooseTile(space, demand, across ? kAcrossTile : kAlongTile, target, form);
  if (!across && IsShort(columns, form)) form.packets = 1;
  const int64_t wanted_blocks = kBlocksPerMultiprocessor * target.multiprocessors;
  auto [blocks, step] =
      across ? CoverAcross(rows, columns, form) : CoverAlong(rows, columns, form, wanted_blocks);

  const int64_t piece_length =
      ColumnsInPiece(columns, step, wanted_blocks / blocks.count,
                     target.most_turns / (1 + form.lanes() * LoopTurns(kernel)));
  const int64_t pieces = std::max<int64_t>(CeilDiv(columns, piece_length), 1);
  blocks.count *= pieces;
  recipe.passes = {space.MakePass(form, kFirst, blocks, pieces)};
  if (pieces > 1) {
    recipe.scratch_bytes = rows * pieces * kStateBytes;
    const int64_t width = PowerOfTwo(CeilDiv(pieces, 4), kThreads);
    const int64_t height = TeamsPerBlock(width, rows);
    recipe.passes.push_back(
        space.MakePass(form, kPieces, {CeilDiv(rows, height), width, height}, pieces));
  }
  for (Pass& pass : recipe.passes) AddConstants(pass, {piece_length});
  return recipe;
}

Recipe DivideScan(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  Demand demand(kernel, {});
  demand.AddOutput(kernel);
  demand.sizes[SlotOf(0)] = demand.sizes[kOutputSlot];
  Axes row_axes = AxesOf(geometry, 0, geometry.row_rank);
  const Axes column_axes = AxesOf(geometry, geometry.row_rank, geometry.row_rank + 1);
  const int64_t rows = SizeOf(row_axes);
  const int64_t columns = SizeOf(column_axes);
  SortBy(row_axes, SlotOf(0));
  const bool across = RowsAreAdjacent(row_axes, column_axes, SlotOf(0));
  const Space space(geometry, across ? column_axes : row_axes, across ? row_axes : column_axes);

  Recipe recipe;
  Form& form = recipe.form = space.FormFor(across ? Method::kScanAcross : Method::kScanAlong);
  ChooseTile(space, demand, across ? kAcrossTile : kAlongTile, target, form);
  if (!target.has_warps) {
    form.packets = kScanRun;
  } else if (!across && IsShort(columns, form)) {
    form.packets = 1;
  }
  const int64_t wanted_blocks = kScanBlocks * target.multiprocessors;
  auto [blocks, step] =
      across ? CoverAcross(rows, columns, form) : CoverAlong(rows, columns, form, wanted_blocks);

  // A block merges the totals of all the pieces before its own, which must stay the lesser work.
  const auto most_pieces = static_cast<int64_t>(std::sqrt(static_cast<double>(columns) / 2));
  const bool fills = blocks.count >= kFewestScanBlocks * target.multiprocessors;
  const int64_t piece_length =
      ColumnsInPiece(columns, step, fills ? 1 : std::min(wanted_blocks / blocks.count, most_pieces),
                     target.most_turns / kScanRun);
  const int64_t pieces = CeilDiv(columns, piece_length);
  blocks.count *= pieces;
  if (pieces > 1) recipe.scratch_bytes = rows * pieces * kStateBytes;
  for (int64_t stores = pieces > 1 ? 0 : 1; stores <= 1; ++stores) {
    AddConstants(recipe.passes.emplace_back(space.MakePass(form, 0, blocks, pieces)),
                 {columns, piece_length, stores});
  }
  return recipe;
}

Recipe DivideRow(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  const Sweeps sweeps(kernel);
  Demand demand(kernel, sweeps.varying);
  if (!kernel.program.back().per_row) demand.AddOutput(kernel);
  const Space space(geometry, AxesOf(geometry, 0, geometry.row_rank),
                    AxesOf(geometry, geometry.row_rank, static_cast<int>(geometry.shape.size())));
  const int64_t rows = SizeOf(space.outer);
  const int64_t columns = SizeOf(space.inner);

  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kRow);
  int share = ShareOfRow(columns, target);
  int held_bytes = 0;
  for (const ir::DType dtype : sweeps.stores) held_bytes += share * std::max(SizeOf(dtype), 4);
  const int spare_bytes = kMostRowBytes - std::min(held_bytes, kMostHeldBytes);
  ChooseTile(space, demand, {.packets = 4, .register_bytes = spare_bytes}, target, form);
  if (IsShort(columns, form)) share = form.packet_length;
  form.packets = std::min(form.packets, share / form.packet_length);
  form.rounds = share / form.lanes();
  // A target that takes one element at a time gains nothing from having more in registers.
  form.unrolled = form.rounds == 1 || (target.single_lanes != 1 && held_bytes <= kMostHeldBytes &&
                                       share * demand.weight <= kMostRowWeight);

  const int64_t threads = CeilDiv(columns, share);
  const int64_t width =
      threads > kWarp && target.has_warps ? RoundUp(threads, kWarp) : PowerOfTwo(threads, kThreads);
  const int64_t height = TeamsPerBlock(width, rows);
  recipe.passes = {space.MakePass(form, 0, {CeilDiv(rows, height), width, height})};
  return recipe;
}

}  // namespace tensord::kernels::emit
