#include "kernels/cpu/gates/windows.h"

#include <algorithm>
#include <optional>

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

}  // namespace

template <typename T>
void LoadWindows(const ir::Cells& cells, const T* state, Range range, int64_t lanes, T* lines) {
  const int64_t channels = cells.channels;
  const int64_t block = channels * lanes;
  if (cells.periodic == 0 || range.count < lanes) std::fill_n(lines, ir::kWindowCells * block, T{});
  // A run of cells in one row.
  for (int64_t lane = 0, count = 0; lane < range.count; lane += count) {
    const int64_t row = (range.first + lane) / cells.width;
    const int64_t x = (range.first + lane) % cells.width;
    count = std::min(cells.width - x, range.count - lane);
    const std::optional<int64_t> before = Wrapped(cells, x - 1, cells.width);
    const std::optional<int64_t> after = Wrapped(cells, x + count, cells.width);
    for (int64_t dy = 0; dy < 3; ++dy) {
      const std::optional<int64_t> start = RowStart(cells, row, row % cells.height, dy - 1);
      if (!start) continue;
      for (int64_t channel = 0; channel < channels; ++channel) {
        const T* from = state + *start * channels + channel;
        T* west = lines + 3 * dy * block + channel * lanes + lane;
        T* middle = west + block;
        T* east = middle + block;
        T left = before ? from[*before * channels] : T{};
        T own = from[x * channels];
        for (int64_t i = 0; i < count; ++i) {
          const T beyond = after ? from[*after * channels] : T{};
          const T right = i + 1 < count ? from[(x + i + 1) * channels] : beyond;
          west[i] = left;
          middle[i] = left = own;
          east[i] = own = right;
        }
      }
    }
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

template void LoadWindows(const ir::Cells&, const float*, Range, int64_t, float*);
template void LoadWindows(const ir::Cells&, const double*, Range, int64_t, double*);
template void AddUpWindows(const ir::Cells&, const float*, Range, float*);
template void AddUpWindows(const ir::Cells&, const double*, Range, double*);

}  // namespace tensord::kernels::cpu
