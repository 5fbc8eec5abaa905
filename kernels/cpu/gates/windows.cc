#include "kernels/cpu/gates/windows.h"

#include <algorithm>
#include <optional>

#include "kernels/cpu/loops/loops.h"
#include "kernels/ir/gates.h"

namespace tensord::kernels::cpu {
namespace {

// A position at most one beyond a side's ends. None, if it reads as zero.
std::optional<int64_t> Wrapped(const ir::Cells& cells, int64_t position, int64_t side) {
  if (position >= 0 && position < side) return position;
  if (cells.periodic == 0) return std::nullopt;
  return position < 0 ? side - 1 : 0;
}

// The first cell of the row that lies `shift` below `row`, of all the batch's rows.
std::optional<int64_t> RowStart(const ir::Cells& cells, int64_t row, int64_t y, int64_t shift) {
  const std::optional<int64_t> other = Wrapped(cells, y + shift, cells.height);
  return other ? std::optional((row - y + *other) * cells.width) : std::nullopt;
}

// Cuts a range into runs within one row. For each row of their windows, visits the run's lanes, its
// first column, the row's place in the window, and its first cell if it is in the grid.
template <typename Visit>
void ForEachRun(const ir::Cells& cells, Range range, Visit visit) {
  int64_t row = range.first / cells.width;
  int64_t x = range.first % cells.width;
  for (int64_t lane = 0; lane < range.count; x = 0, ++row) {
    const Range run = {lane, std::min(cells.width - x, range.count - lane)};
    const int64_t y = row % cells.height;
    for (int64_t dy = 0; dy < 3; ++dy) visit(run, x, dy, RowStart(cells, row, y, dy - 1));
    lane = run.end();
  }
}

}  // namespace

template <typename T>
void Transpose(const T* from, int64_t from_pitch, int64_t rows, int64_t columns, T* to,
               int64_t to_pitch) {
  static const CopyLoop kCopy = FindCopy(sizeof(T));
  kCopy({to, 1, to_pitch}, {const_cast<T*>(from), from_pitch, 1}, rows, columns);
}

template <typename T>
void LoadWindows(const ir::Cells& cells, const T* state, Range range, int64_t lanes, T* lines) {
  const int64_t channels = cells.channels;
  const int64_t block = channels * lanes;
  const auto middle = [&](int64_t dy) { return lines + (3 * dy + 1) * block; };
  for (int64_t dy = 0; dy < 3; ++dy) std::fill_n(middle(dy), block, T{});
  ForEachRun(cells, range, [&](Range run, int64_t x, int64_t dy, std::optional<int64_t> start) {
    if (!start) return;
    Transpose(state + (*start + x) * channels, channels, run.count, channels,
              middle(dy) + run.first, lanes);
  });
  // The neighbours are the same lines, moved by a lane. That is wrong at the ends of a run.
  for (int64_t dy = 0; dy < 3; ++dy) {
    std::copy_n(middle(dy), block - 1, middle(dy) - block + 1);
    std::copy_n(middle(dy) + 1, block - 1, middle(dy) + block);
  }
  ForEachRun(cells, range, [&](Range run, int64_t x, int64_t dy, std::optional<int64_t> start) {
    const auto mend = [&](T* lane, int64_t beyond) {
      const std::optional<int64_t> column = Wrapped(cells, beyond, cells.width);
      for (int64_t i = 0; i < channels; ++i) {
        lane[i * lanes] = start && column ? state[(*start + *column) * channels + i] : T{};
      }
    };
    mend(middle(dy) - block + run.first, x - 1);
    mend(middle(dy) + block + run.end() - 1, x + run.count);
  });
  for (int64_t line = 0; range.count < lanes && line < ir::kWindowCells * channels; ++line) {
    std::fill(lines + line * lanes + range.count, lines + (line + 1) * lanes, T{});
  }
}

template <typename T>
void AddUpWindows(const ir::Cells& cells, const T* planes, Range rows, T* state) {
  const int64_t width = cells.width;
  const int64_t plane = cells.channels * cells.count();
  const bool wraps = cells.periodic != 0;
  for (int64_t row = rows.first; row < rows.end(); ++row) {
    for (int64_t dy = 0; dy < 3; ++dy) {
      const std::optional<int64_t> start = RowStart(cells, row, row % cells.height, 1 - dy);
      for (int64_t channel = 0; start && channel < cells.channels; ++channel) {
        const T* west = planes + 3 * dy * plane + channel * cells.count() + *start;
        const T* middle = west + plane;
        const T* east = middle + plane;
        T* to = state + row * width * cells.channels + channel;
        for (int64_t x = 0; x < width; ++x) {
          const T from_right = x + 1 < width ? west[x + 1] : (wraps ? west[0] : T{});
          const T from_left = x > 0 ? east[x - 1] : (wraps ? east[width - 1] : T{});
          to[x * cells.channels] += from_right + middle[x] + from_left;
        }
      }
    }
  }
}

template void Transpose(const float*, int64_t, int64_t, int64_t, float*, int64_t);
template void Transpose(const double*, int64_t, int64_t, int64_t, double*, int64_t);
template void LoadWindows(const ir::Cells&, const float*, Range, int64_t, float*);
template void LoadWindows(const ir::Cells&, const double*, Range, int64_t, double*);
template void AddUpWindows(const ir::Cells&, const float*, Range, float*);
template void AddUpWindows(const ir::Cells&, const double*, Range, double*);

}  // namespace tensord::kernels::cpu
