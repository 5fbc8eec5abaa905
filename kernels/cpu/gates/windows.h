// Moves between grids, which lie as [cell, channel], and lines, which lie as [channel, cell].
#pragma once

#include <cstdint>

#include "kernels/cpu/range.h"
#include "kernels/ir/cells.h"

namespace tensord::kernels::cpu {

// Each of the `rows` becomes a column.
template <typename T>
void Transpose(const T* from, int64_t from_pitch, int64_t rows, int64_t columns, T* to,
               int64_t to_pitch);

// Fills a line of `lanes` for each position of the window and each channel. The lanes past the
// range get zeros.
template <typename T>
void LoadWindows(const ir::Cells& cells, const T* state, Range range, int64_t lanes, T* lines);

// The reverse, for gradients: adds to each cell of these rows what every window that holds it has
// for it. `planes` are [position, channel, cell], with all the cells.
template <typename T>
void AddUpWindows(const ir::Cells& cells, const T* planes, Range rows, T* state);

}  // namespace tensord::kernels::cpu
