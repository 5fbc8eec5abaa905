// Top-k: a first pass over the input, and as many over its lists as leave one for each row.
#include <algorithm>
#include <array>

#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {
namespace {

enum Entry { kOfInput, kOfLists };

constexpr int64_t kWarpsPerMultiprocessor = 32;
constexpr int64_t kShortestWarpPiece = 1024;
// Small blocks spread a few long pieces over more multiprocessors.
constexpr int64_t kWarpsPerBlock = 4;
constexpr int64_t kBlocksAtOnce = 4;

// A pass cuts rows of `length` into pieces, and keeps a list of each.
struct Round {
  int64_t length;
  int64_t piece_length;
  int64_t kept;

  int64_t pieces() const { return CeilDiv(length, piece_length); }
  int64_t items_left() const { return pieces() * kept; }
};

// Long enough that all the rows have about `wanted` pieces.
int64_t PieceLength(int64_t rows, int64_t length, int64_t wanted, int64_t shortest) {
  return std::max(RoundUp(CeilDiv(length, std::max<int64_t>(wanted / rows, 1)), kWarp), shortest);
}

std::vector<Round> PlanFew(int64_t rows, int64_t length, int64_t k, const Target& target) {
  const int64_t warps = kWarpsPerMultiprocessor * target.multiprocessors;
  std::vector<Round> rounds;
  do {
    rounds.push_back({length, PieceLength(rows, length, warps, kShortestWarpPiece), k});
    length = rounds.back().items_left();
  } while (length > k);
  return rounds;
}

std::vector<Round> PlanMany(int64_t rows, int64_t length, int64_t k, const Target& target) {
  const int64_t blocks = kBlocksAtOnce * target.multiprocessors;
  // A list that nearly fills half of a block's memory would be sorted again after every step.
  const int64_t piece_length =
      k > kCapacity / 4 ? kCapacity : PieceLength(rows, length, blocks, kCapacity);
  std::vector<Round> rounds = {{length, piece_length, std::min(k, piece_length)}};
  while (rounds.back().pieces() > 1) {
    const int64_t merged = kListsPerMerge * rounds.back().kept;
    rounds.push_back({rounds.back().items_left(), merged, std::min(k, merged)});
  }
  return rounds;
}

Blocks BlocksOf(const Round& round, Method method, Entry entry, int64_t rows) {
  const int64_t pieces = rows * round.pieces();
  if (method == Method::kTopFew) {
    const int64_t height = std::min(pieces, kWarpsPerBlock);
    return {CeilDiv(pieces, height), kWarp, height};
  }
  if (entry == kOfInput) return {pieces, BlocksFor(CeilDiv(round.length, 2)).width};
  const Blocks of_piece = BlocksFor(round.piece_length);
  return {pieces * of_piece.count, of_piece.width};
}

}  // namespace

Recipe DivideTopK(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  const Space space = RowsOfOperand(geometry);
  const int64_t rows = SizeOf(space.outer);
  const bool few = geometry.k <= kWarp;
  const std::vector<Round> rounds =
      (few ? PlanFew : PlanMany)(rows, SizeOf(space.inner), geometry.k, target);

  Recipe recipe;
  Form& form = recipe.form = space.FormFor(few ? Method::kTopFew : Method::kTopMany);
  // The passes write to two parts of the scratch memory in turn.
  const int64_t item_bytes = form.wide || SizeOf(kernel.operands[0].dtype) == 8 ? 16 : 8;
  std::array<int64_t, 2> part_bytes = {};
  for (size_t i = 0; i + 1 < rounds.size(); ++i) {
    part_bytes[i % 2] = std::max(part_bytes[i % 2], rows * rounds[i].items_left() * item_bytes);
  }
  recipe.scratch_bytes = part_bytes[0] + part_bytes[1];

  for (size_t i = 0; i < rounds.size(); ++i) {
    const Round& round = rounds[i];
    const Entry entry = i == 0 ? kOfInput : kOfLists;
    Pass& pass = recipe.passes.emplace_back(
        space.MakePass(form, entry, BlocksOf(round, form.method, entry, rows), round.pieces()));
    const int64_t to_offset = i % 2 == 0 ? 0 : part_bytes[0];
    AddConstants(
        pass, {round.length, round.piece_length, round.kept, part_bytes[0] - to_offset, to_offset});
    if (!few && entry == kOfLists) {
      AddDivisor(pass, form, rounds[i - 1].kept);
      AddDivisor(pass, form, BlocksFor(round.piece_length).count);
    }
  }
  return recipe;
}

}  // namespace tensord::kernels::emit
