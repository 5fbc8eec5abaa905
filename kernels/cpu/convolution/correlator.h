// The tasks of a convolution. Either output is a product of the source's windows with panels: the
// target sums over taps with the filters as panels, and the filters over places with the target.
#pragma once

#include <cstdint>

#include "kernels/cpu/convolution/blocking.h"
#include "kernels/cpu/convolution/box.h"
#include "kernels/cpu/crew.h"

namespace tensord::kernels::cpu {

// One worker, on one phase of a launch. For float and double.
template <typename T>
class Correlator {
 public:
  Correlator(const LaunchArgs& args, Crew& crew, int64_t worker, int64_t phase);

  // Lays out one panel of the filters, counted over all bundles. FindTile needs them all.
  void PackFilters(int64_t index) const;
  // Of the widest phase.
  void FindTile(Tile tile, const PanelSet& panels) const;
  // The sums for some of the source's channels, over one piece of the tiles.
  void FindFilters(int64_t piece, Range channels, const PanelSet& panels) const;

 private:
  struct Tensor : GroupedTensor {
    T* data;
  };

  // As [lane, channel, y, x], from the source's channel `first` on.
  Box<T> FiltersBox(T* filters, const Panel& panel, int64_t first) const;
  // As [lane, image, y, x].
  Box<T> TargetBox(const Panel& panel, const Tile& tile) const;
  T* PackedFilters(int64_t bundle, int64_t panel, int64_t channel) const;
  void Pack(T* panel, const Box<T>& from, const BoxDims& sides) const;
  void FillPatch(const Patch& patch, int64_t bundle, Range channels, bool is_fresh) const;
  T* Own(Slot<std::byte> slot) const { return reinterpret_cast<T*>(slot.In(own_)); }

  const Blocking& plan_;
  const Correlation& whole_;
  Crew& crew_;
  // This phase's part of what the workers share, and this worker's block.
  T* shared_;
  std::byte* own_;
  ir::Slide y_;
  ir::Slide x_;
  int64_t taps_;
  int64_t width_;
  Tensor source_;
  Tensor filters_;
  Tensor target_;
};

}  // namespace tensord::kernels::cpu
