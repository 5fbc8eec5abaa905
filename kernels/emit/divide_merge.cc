// Sorts and top-k for a target with no warps: short runs are ranked, and then lists merge in pairs.
#include <algorithm>
#include <array>

#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {
namespace {

// A row between two passes: sorted lists of one length, but for a shorter last one.
struct Lists {
  // Each is the first `kept` of so many `inputs` in turn.
  Lists Merged(int64_t inputs, int64_t kept) const {
    const int64_t merged = std::min(inputs, kept);
    return {items / inputs * merged + std::min(items % inputs, merged), merged};
  }

  int64_t items;
  int64_t length;
};

}  // namespace

Recipe DivideMerge(const ir::Kernel& kernel, const Geometry& geometry) {
  enum Entry { kRank, kMerge };
  const Space space = RowsOfOperand(geometry);
  const int64_t rows = SizeOf(space.outer);
  const int64_t columns = SizeOf(space.inner);
  const int64_t kept = kernel.skeleton == ir::Skeleton::kTopK ? geometry.k : columns;
  std::vector<Lists> stages = {{columns, 1}};
  do {
    const int64_t inputs = stages.size() == 1 ? kFirstRun : 2 * stages.back().length;
    stages.push_back(stages.back().Merged(inputs, kept));
  } while (stages.back().items > stages.back().length);

  Recipe recipe;
  const Form& form = recipe.form = space.FormFor(Method::kMerge);
  const int64_t key_bytes = std::max(SizeOf(kernel.operands[0].dtype), 4);
  const int64_t position_bytes = kernel.skeleton == ir::Skeleton::kSort ? 0 : form.wide ? 8 : 4;
  // The passes write to two parts of the scratch memory in turn. Each has keys, then positions.
  std::array<int64_t, 2> room = {};
  for (size_t i = 1; i + 1 < stages.size(); ++i) {
    room[i % 2] = std::max(room[i % 2], RoundUp(rows * stages[i].items, 2));
  }
  const std::array<int64_t, 2> starts = {0, room[0] * (key_bytes + position_bytes)};
  recipe.scratch_bytes = (room[0] + room[1]) * (key_bytes + position_bytes);

  for (size_t i = 1; i < stages.size(); ++i) {
    Pass& pass = recipe.passes.emplace_back(
        space.MakePass(form, i == 1 ? kRank : kMerge, BlocksFor(rows * stages[i - 1].items)));
    for (const size_t stage : {i - 1, i}) {
      AddDivisor(pass, form, stages[stage].items);
      AddDivisor(pass, form, stages[stage].length);
      AddConstants(pass, {starts[stage % 2], starts[stage % 2] + room[stage % 2] * key_bytes});
    }
    AddConstants(pass, {i + 1 == stages.size() ? 1 : 0});
  }
  return recipe;
}

}  // namespace tensord::kernels::emit
