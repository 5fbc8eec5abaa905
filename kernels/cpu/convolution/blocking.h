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

// Some panels of one bundle.
struct PanelSet : Range {
  int64_t bundle;
};

struct Blocking : Schedule {
  Blocking(const ir::Kernel& kernel, const Geometry& geometry, int threads);

  // How many there are: tiles of the widest phase, sets of panels, and blocks of channels.
  int64_t tiles() const;
  int64_t panel_sets() const { return bundles * CeilDiv(panels, panels_at_once); }
  int64_t channel_blocks() const { return CeilDiv(whole.inputs, channels_at_once); }

  Tile TileAt(int64_t index) const;
  PanelSet PanelSetAt(int64_t index) const;
  Panel PanelAt(int64_t bundle, int64_t index) const;
  int64_t patch_width() const { return lanewise ? loop.width : 1; }

  Correlation whole;
  // Of its widest phase.
  ir::Slide y;
  ir::Slide x;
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

  // The scratch memory has a block that all share, and then one for each worker. The former holds
  // each phase's filters in panels or, if filters are the output, each piece's.
  int64_t workers;
  int64_t shared_bytes;
  // In elements: from one of those filters to the next, and from one panel's sums to the next.
  int64_t filters_pitch;
  int64_t sums_pitch;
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
  // Until there are about so many tasks.
  void CutTarget(int64_t wanted, int64_t places);
  void CutFilters(int64_t wanted);
  int64_t tasks() const;
  void LayOutScratch(int element_size);
};

}  // namespace tensord::kernels::cpu
