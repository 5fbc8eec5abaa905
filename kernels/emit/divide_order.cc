// Sorts, and the positions of what is true. Their operands and outputs are dense.
#include <algorithm>
#include <bit>

#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {
namespace {

// Whole waves, whether two, three, four or six blocks are resident.
constexpr int64_t kBlocksInWaves = 12;
// What a thread of a radix sort takes in a step, of keys or of positions, whichever are wider.
constexpr int kRadixBytes = 64;

int IndexBytes(const Form& form) { return form.wide ? 8 : 4; }

// In whole steps, and such that the pieces of all the rows fill the GPU.
int64_t PieceLength(const Space& space, int64_t step, const Target& target) {
  const int64_t blocks = kBlocksInWaves * target.multiprocessors;
  const int64_t pieces = std::max<int64_t>(blocks / SizeOf(space.outer), 1);
  return RoundUp(std::min(CeilDiv(SizeOf(space.inner), pieces), target.most_turns * kThreads),
                 step);
}

Recipe DivideShortSort(const Space& space) {
  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kSortShort);
  form.packets = kCapacity / kThreads;
  const int64_t slot_bits = std::bit_width(static_cast<uint64_t>(SizeOf(space.inner) - 1));
  const int64_t threads = CeilDiv(SizeOf(space.outer) << slot_bits, form.lanes());
  const int64_t width = PowerOfTwo(std::max<int64_t>(threads, kWarp), kThreads);
  recipe.passes = {space.MakePass(form, 0, {CeilDiv(threads, width), width})};
  AddConstants(recipe.passes[0], {slot_bits});
  return recipe;
}

Recipe DivideLongSort(const ir::Kernel& kernel, const Space& space, const Target& target) {
  enum Entry { kCount, kAddUp, kMove };
  const int64_t rows = SizeOf(space.outer);
  const int64_t length = SizeOf(space.inner);
  const int key_bytes = SizeOf(kernel.operands[0].dtype);
  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kSortLong);
  form.packets = kRadixBytes / std::max(key_bytes, IndexBytes(form));
  const int64_t piece_length = PieceLength(space, int64_t{kThreads} * form.lanes(), target);
  const int64_t pieces = CeilDiv(length, piece_length);

  // The output serves as one of the two places between which things move.
  const bool positions = kernel.skeleton == ir::Skeleton::kArgSort;
  const int64_t keys_offset = rows * pieces * kDigits * IndexBytes(form);
  const int64_t positions_offset = keys_offset + (positions ? 2 : 1) * rows * length * key_bytes;
  recipe.scratch_bytes = positions_offset + (positions ? rows * length * IndexBytes(form) : 0);

  const int64_t width = PowerOfTwo(pieces, kThreads);
  for (int64_t round = 0; round < key_bytes; ++round) {
    const auto add = [&](Entry entry, Blocks blocks) {
      AddConstants(recipe.passes.emplace_back(space.MakePass(form, entry, blocks, pieces)),
                   {length, piece_length, round, keys_offset, positions_offset});
    };
    add(kCount, {rows * pieces, kThreads});
    if (pieces > 1) add(kAddUp, {rows * kDigits * width / kThreads, width, kThreads / width});
    add(kMove, {rows * pieces, kThreads});
  }
  return recipe;
}

}  // namespace

Recipe DivideSort(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  const Space space = RowsOfOperand(geometry);
  return SizeOf(space.inner) <= kCapacity ? DivideShortSort(space)
                                          : DivideLongSort(kernel, space, target);
}

Recipe DivideNonzero(const Geometry& geometry, const Target& target) {
  enum Entry { kCount, kStore };
  const Space space = RowsOfOperand(geometry);
  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kNonzero);
  form.packet_length = 16;
  form.packets = 2;
  form.accesses[SlotOf(0)] = Access::kDense;
  const int64_t length = SizeOf(space.inner);
  const int64_t piece_length = PieceLength(space, int64_t{kThreads} * form.lanes(), target);
  const int64_t pieces = CeilDiv(length, piece_length);

  // No piece needs the count of the last.
  recipe.scratch_bytes = (pieces - 1) * IndexBytes(form);
  if (pieces > 1) recipe.passes.push_back(space.MakePass(form, kCount, {pieces - 1, kThreads}));
  recipe.passes.push_back(space.MakePass(form, kStore, {pieces, kThreads}));
  for (Pass& pass : recipe.passes) AddConstants(pass, {length, piece_length, geometry.k});
  return recipe;
}

}  // namespace tensord::kernels::emit
