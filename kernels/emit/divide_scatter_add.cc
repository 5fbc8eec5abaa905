#include <algorithm>
#include <cmath>

#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {

Recipe DivideScatterAdd(const Geometry& geometry) {
  enum Entry { kCarry, kAdd };
  constexpr int64_t kShortestPiece = 32;
  constexpr int64_t kStateBytes = 16;
  const int row_rank = geometry.row_rank;
  const Space space(geometry, AxesOf(geometry, 0, row_rank),
                    AxesOf(geometry, row_rank, row_rank + 1));
  const int64_t rows = SizeOf(space.outer);
  const int64_t length = SizeOf(space.inner);
  // If all indices are equal, a thread walks one piece, and then over the rest a piece at a step.
  const int64_t piece_length = std::max(static_cast<int64_t>(std::sqrt(length)), kShortestPiece);
  const int64_t pieces = CeilDiv(length, piece_length);
  const bool along_entries = rows == 1 || Distance(space.inner.back(), SlotOf(0)) <
                                              Distance(space.outer.back(), SlotOf(0));

  Recipe recipe;
  const Form& form = recipe.form = space.FormFor(Method::kScatterAdd);
  const auto add = [&](Entry entry, int64_t threads) {
    Pass& pass =
        recipe.passes.emplace_back(space.MakePass(form, entry, BlocksFor(threads), pieces));
    AddConstants(pass, {piece_length});
    AddDivisor(pass, form, along_entries ? length : rows);
    AddConstants(pass, {along_entries ? 1 : 0});
  };
  recipe.scratch_bytes = (pieces - 1) * rows * kStateBytes;
  if (pieces > 1) add(kCarry, (pieces - 1) * rows);
  add(kAdd, rows * length);
  return recipe;
}

}  // namespace tensord::kernels::emit
