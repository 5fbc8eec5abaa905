// How a correlation is cut into tasks. It follows from shapes alone, and so do the result's bits.
//
// A vector's lanes are neighbouring channels of the target. Where a group has few of those, they
// are one channel of neighbouring groups. A panel is as many lanes as the loop is wide, and a
// bundle is the groups that some panels span.
#pragma once

#include <cstdint>

#include "kernels/correlation.h"
#include "kernels/cpu/convolution/patch.h"
#include "kernels/cpu/loops/windows.h"
#include "kernels/cpu/routines/routine.h"

namespace tensord::kernels::cpu {

struct Panel {
  int64_t group;
  int64_t channel;
  // Those in use.
  int64_t lanes;
};

// The target's places, in tiles of one size.
struct Tiling {
  Tiling(int64_t batch, const ir::Slide& y, const ir::Slide& x, const Tile& largest);

  int64_t count() const { return CeilDiv(batch, largest.images.count) * down * across; }
  Tile At(int64_t index) const;

  int64_t batch;
  int64_t height;
  int64_t width;
  Tile largest;
  int64_t down;
  int64_t across;
};

struct Blocking : Schedule {
  Blocking(const ir::Kernel& kernel, const Geometry& geometry, int threads);

  Panel PanelAt(int64_t bundle, int64_t index) const;
  int64_t patch_width() const { return lanewise ? loop.width : 1; }
  // The sets of panels that tasks take, of all bundles.
  int64_t panel_sets() const { return bundles * CeilDiv(panels, panels_at_once); }

  Correlation whole;
  bool lanewise;
  WindowLoop loop;
  int64_t bundles;
  // In each bundle.
  int64_t panels;

  // What a task has in cache at a time: a tile, some of the source's channels, and some panels.
  Tile tile;
  int64_t channels_at_once;
  int64_t panels_at_once;
  // Filters are sums over the tiles. So many tasks each add up a part of them.
  int64_t pieces = 1;
  // The elements of one panel's sums.
  int64_t sums_pitch;

  // The scratch memory has a block that all share, and then one for each worker. The former holds
  // the filters in panels or, if they are the output, each piece's sums.
  int64_t workers;
  int64_t shared_bytes;
  Workspace own;
  Slot<std::byte> patch;
  Slot<std::byte> sums;
  // A panel of the target, if filters are the output.
  Slot<std::byte> panel;
  Slot<int64_t> window_offsets;
  Slot<int64_t> tap_offsets;

 private:
  void ChooseLanes(ir::DType dtype);
  void ChooseBlocks();
  void LayOutScratch(int element_size);
};

}  // namespace tensord::kernels::cpu
