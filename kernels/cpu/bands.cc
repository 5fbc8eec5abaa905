#include "kernels/cpu/bands.h"

#include <algorithm>

#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

// Columns. Merging shorter chunks would cost much of what reading them does.
constexpr int64_t kShortestChunk = 256;

}  // namespace

Bands::Bands(const Geometry& geometry, const Policy& policy)
    : order_(OrderOf(geometry)), rows_(RowCount(geometry)), columns_(ColumnCount(geometry)) {
  const int64_t fitting = across() ? rows_ : policy.longest_tile / columns_;
  width_ = std::clamp<int64_t>(fitting, 1, std::min(rows_, policy.widest_band));
  count_ = CeilDiv(rows_, width_);
  // Across, only a band of all the rows is followed by its own next column.
  step_ = across() && count_ > 1 ? 1 : std::min(columns_, policy.longest_tile / width_);
  const int64_t task_columns = CeilDiv(kTaskWork, policy.cost * width_);
  const int64_t share = CeilDiv(columns_, CeilDiv(policy.most_tasks, count_));
  chunk_ = count_ >= policy.enough_bands
               ? columns_
               : RoundUp(std::max({task_columns, share, kShortestChunk}), step_);
  chunks_ = CeilDiv(columns_, chunk_);
  per_task_ = CeilDiv(task_columns, columns_);
}

void Bands::Take(const Reducer& reducer, Partials partials, const void* x, int64_t band,
                 Range columns) const {
  const int64_t rows = Rows(band).count;
  across() ? reducer.absorb(partials, x, rows, rows, columns.count, columns.first)
           : reducer.fold(partials, x, rows, columns.count, columns.first);
}

}  // namespace tensord::kernels::cpu
