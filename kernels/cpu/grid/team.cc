#include "kernels/cpu/grid/team.h"

namespace tensord::kernels::cpu {

void LoneTeam::Copy(Color* to, int pitch, int height, int width, grid::View from) {
  ForEachCell(height, width, [=](int y, int x) {
    to[y * pitch + x] = from.first[y * from.row_stride + x * from.stride];
  });
}

grid::Box LoneTeam::Bounds(const Color* cells, int height, int width) {
  int top = height, left = width, bottom = 0, right = 0;
  ForEachCell(height, width, [&](int y, int x) {
    if (cells[y * width + x] < 0) return;
    top = std::min(top, y);
    left = std::min(left, x);
    bottom = y + 1;
    right = std::max(right, x + 1);
  });
  return bottom == 0 ? grid::Box() : grid::Box{top, left, bottom - top, right - left};
}

grid::Counts LoneTeam::CountColors(const Color* cells, int count) {
  grid::Counts counts = {};
  for (int i = 0; i < count; ++i) {
    if (cells[i] >= 0 && cells[i] < grid::kColors) ++counts.of[cells[i]];
  }
  return counts;
}

// A region's root is its first cell.
int LoneTeam::LabelRegions(const grid::Grid& g, grid::Joining joining, Color* cells,
                           grid::Label* labels) {
  unsigned* const parents = scratch_;
  const auto root = [=](unsigned i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
  };
  ForEachCell(g.height, g.width, [&](int y, int x) {
    const int i = y * g.width + x;
    parents[i] = i;
    cells[i] = g.cells[i] == joining.background ? grid::kAbsent : g.cells[i];
    const auto join = [&](int other) {
      if (cells[i] < 0 || cells[other] < 0 || (joining.same_color && cells[other] != cells[i]))
        return;
      const unsigned a = root(i), b = root(other);
      parents[std::max(a, b)] = std::min(a, b);
    };
    if (x > 0) join(i - 1);
    if (y > 0) join(i - g.width);
    if (y > 0 && x > 0 && joining.diagonal) join(i - g.width - 1);
    if (y > 0 && x + 1 < g.width && joining.diagonal) join(i - g.width + 1);
  });
  int count = 0;
  for (int i = 0; i < g.area(); ++i) {
    const bool is_root = static_cast<int>(parents[i]) == i;
    labels[i] = cells[i] < 0 ? 0 : (is_root ? count++ : labels[parents[i]]);
  }
  return count;
}

}  // namespace tensord::kernels::cpu
