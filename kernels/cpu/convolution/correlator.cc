#include "kernels/cpu/convolution/correlator.h"

#include <algorithm>

#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {
namespace {

BoxDims SidesOf(const Panel& panel, const Tile& tile) {
  return {panel.lanes, tile.images.count, tile.y.count, tile.x.count};
}

}  // namespace

template <typename T>
Correlator<T>::Correlator(const LaunchArgs& args, Crew& crew, int64_t worker, int64_t phase)
    : plan_(static_cast<const Blocking&>(args.schedule)),
      whole_(plan_.whole),
      crew_(crew),
      shared_(reinterpret_cast<T*>(Data(*args.scratch)) + phase * plan_.filters_pitch),
      own_(Data(*args.scratch) + plan_.shared_bytes + worker * plan_.own.bytes()),
      width_(plan_.loop.width) {
  const auto bind = [&](const GroupedTensor& tensor) -> Tensor {
    return {tensor, Elements<T>(tensor.operand < 0 ? args.output : args.operands[tensor.operand])};
  };
  source_ = bind(whole_.source);
  filters_ = bind(whole_.filters);
  target_ = bind(whole_.target);
  const auto enter = [&](const PhasedSlide& slide, int64_t own, int64_t GroupedTensor::*stride) {
    filters_.data += own * filters_.*stride;
    filters_.*stride *= slide.phases;
    target_.data += slide.FirstPlace(own) * target_.*stride;
    target_.*stride *= slide.period;
    return slide.Phase(own);
  };
  y_ = enter(whole_.y, phase / whole_.x.phases, &GroupedTensor::y);
  x_ = enter(whole_.x, phase % whole_.x.phases, &GroupedTensor::x);
  taps_ = y_.taps * x_.taps;
}

template <typename T>
void Correlator<T>::PackFilters(int64_t index) const {
  const Panel panel = plan_.PanelAt(index / plan_.panels, index % plan_.panels);
  Pack(PackedFilters(0, index, 0), FiltersBox(filters_.data, panel, 0),
       {panel.lanes, whole_.inputs, y_.taps, x_.taps});
}

template <typename T>
void Correlator<T>::FindTile(Tile tile, const PanelSet& panels) const {
  tile.y.count = std::min(tile.y.count, y_.places - tile.y.first);
  tile.x.count = std::min(tile.x.count, x_.places - tile.x.first);
  if (tile.size() == 0) return;
  const Patch patch(y_, x_, tile, plan_.channels_at_once, plan_.patch_width());
  const auto windows = patch.ListWindows(plan_.window_offsets.In(own_));
  const auto taps = patch.ListTaps(plan_.tap_offsets.In(own_));
  for (int64_t first = 0; first < whole_.inputs; first += plan_.channels_at_once) {
    if (!crew_.ShouldGoOn()) return;
    const Range channels = {first, std::min(plan_.channels_at_once, whole_.inputs - first)};
    FillPatch(patch, panels.bundle, channels, first == 0);
    for (int64_t i = 0; i < panels.count; ++i) {
      T* sums = Own(plan_.sums) + i * plan_.sums_pitch;
      plan_.loop.multiply({Own(plan_.patch), windows, taps.first(channels.count * taps_),
                           PackedFilters(panels.bundle, panels.first + i, first), sums, first > 0});
      if (channels.end() < whole_.inputs) continue;
      const Panel panel = plan_.PanelAt(panels.bundle, panels.first + i);
      const BoxDims sides = SidesOf(panel, tile);
      CopyBox(TargetBox(panel, tile), LanesLast(sums, width_, sides), sides);
    }
  }
}

template <typename T>
void Correlator<T>::FindFilters(int64_t piece, Range channels, const PanelSet& panels) const {
  const Range tiles = Part(piece, CeilDiv(plan_.tiles(), plan_.pieces), plan_.tiles());
  for (int64_t index = tiles.first; index < tiles.end(); ++index) {
    if (!crew_.ShouldGoOn()) return;
    const Tile tile = plan_.TileAt(index);
    const Patch patch(y_, x_, tile, channels.count, plan_.patch_width());
    const auto windows = patch.ListWindows(plan_.window_offsets.In(own_));
    const auto taps = patch.ListTaps(plan_.tap_offsets.In(own_));
    FillPatch(patch, panels.bundle, channels, true);
    for (int64_t i = 0; i < panels.count; ++i) {
      const Panel panel = plan_.PanelAt(panels.bundle, panels.first + i);
      Pack(Own(plan_.panel), TargetBox(panel, tile), SidesOf(panel, tile));
      plan_.loop.multiply({Own(plan_.patch), taps, windows, Own(plan_.panel),
                           Own(plan_.sums) + i * plan_.sums_pitch, index > tiles.first});
    }
  }
  T* filters = plan_.pieces > 1 ? shared_ + piece * plan_.filters_pitch : filters_.data;
  for (int64_t i = 0; i < panels.count; ++i) {
    const Panel panel = plan_.PanelAt(panels.bundle, panels.first + i);
    const BoxDims sides = {panel.lanes, channels.count, y_.taps, x_.taps};
    CopyBox(FiltersBox(filters, panel, channels.first),
            LanesLast(Own(plan_.sums) + i * plan_.sums_pitch, width_, sides), sides);
  }
}

template <typename T>
Box<T> Correlator<T>::FiltersBox(T* filters, const Panel& panel, int64_t first) const {
  return {
      filters + panel.group * filters_.group + panel.channel * filters_.outer +
          first * filters_.channel,
      {plan_.lanewise ? filters_.group : filters_.outer, filters_.channel, filters_.y, filters_.x}};
}

template <typename T>
Box<T> Correlator<T>::TargetBox(const Panel& panel, const Tile& tile) const {
  return {target_.data + panel.group * target_.group + panel.channel * target_.channel +
              tile.images.first * target_.outer + tile.y.first * target_.y +
              tile.x.first * target_.x,
          {plan_.lanewise ? target_.group : target_.channel, target_.outer, target_.y, target_.x}};
}

template <typename T>
T* Correlator<T>::PackedFilters(int64_t bundle, int64_t panel, int64_t channel) const {
  return shared_ + ((bundle * plan_.panels + panel) * whole_.inputs + channel) * taps_ * width_;
}

// Spare lanes are zeroed, since the bytes that they held might be slow subnormals.
template <typename T>
void Correlator<T>::Pack(T* panel, const Box<T>& from, const BoxDims& sides) const {
  if (sides[0] < width_) std::fill_n(panel, sides[1] * sides[2] * sides[3] * width_, 0);
  CopyBox(LanesLast(panel, width_, sides), from, sides);
}

template <typename T>
void Correlator<T>::FillPatch(const Patch& patch, int64_t bundle, Range channels,
                              bool is_fresh) const {
  const Panel panel = plan_.PanelAt(bundle, 0);
  const int64_t lanes = plan_.lanewise ? panel.lanes : 1;
  T* first = source_.data + panel.group * source_.group + channels.first * source_.channel;
  if (is_fresh) patch.Clear(Own(plan_.patch), lanes);
  patch.Fill(Own(plan_.patch), {first, {source_.group, source_.channel, source_.y, source_.x}},
             source_.outer, channels.count, lanes);
}

template class Correlator<float>;
template class Correlator<double>;

}  // namespace tensord::kernels::cpu
