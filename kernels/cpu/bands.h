#pragma once

#include <cstdint>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/range.h"
#include "kernels/cpu/traversal.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

// How a reduction or a scan is divided. A band of rows advances together, a tile at a time: with
// vectors along each row, or in column-major order across them. Where bands are too few to share,
// their columns are cut into chunks.
class Bands {
 public:
  struct Policy {
    // In elements and in rows.
    int64_t longest_tile;
    int64_t widest_band;
    // The work on an element, in instructions.
    int64_t cost;
    // From this many bands on, none is cut.
    int64_t enough_bands;
    // Chunks grow to keep their number near this.
    int64_t most_tasks;
  };

  Bands(const Geometry& geometry, const Policy& policy);

  Order order() const { return order_; }
  bool across() const { return order_ == Order::kColumnMajor; }
  int64_t count() const { return count_; }
  int64_t width() const { return width_; }
  int64_t chunks() const { return chunks_; }
  int64_t tile_length() const { return width_ * step_; }
  // Of whole bands.
  int64_t per_task() const { return per_task_; }

  Range Rows(int64_t band) const { return Part(band, width_, rows_); }
  Range Columns(int64_t chunk) const { return Part(chunk, chunk_, columns_); }

  // Calls visit(a tile's elements, its columns) until that returns false.
  template <typename Visitor>
  void ForEachTile(int64_t band, int64_t chunk, Visitor visit) const {
    const Range rows = Rows(band);
    const Range columns = Columns(chunk);
    for (int64_t at = columns.first; at < columns.end(); at += step_) {
      const int64_t count = std::min(step_, columns.end() - at);
      const int64_t first = across() ? at * rows_ + rows.first : rows.first * columns_ + at;
      if (!visit(Range{first, rows.count * count}, Range{at, count})) return;
    }
  }

  // Gives the reducer a tile's elements.
  void Take(const Reducer& reducer, Partials partials, const void* x, int64_t band,
            Range columns) const;

 private:
  Order order_;
  int64_t rows_;
  int64_t columns_;
  int64_t width_;
  int64_t count_;
  // Columns in a tile, and in a chunk.
  int64_t step_;
  int64_t chunk_;
  int64_t chunks_;
  int64_t per_task_;
};

}  // namespace tensord::kernels::cpu
