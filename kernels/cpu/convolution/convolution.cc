// Skeleton::kConvolution. Either output is a product of the source's windows with panels: the
// target sums over taps with the filters as panels, and the filters over places with the target.
#include <algorithm>
#include <atomic>

#include "kernels/cpu/convolution/blocking.h"
#include "kernels/cpu/convolution/box.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

template <typename T>
struct Tensor : GroupedTensor {
  T* data;
};

// What a task has to itself.
template <typename T>
struct Desk {
  T* patch;
  T* sums;
  T* panel;
  int64_t* window_offsets;
  int64_t* tap_offsets;
};

// One phase of a launch.
template <typename T>
class Correlator {
 public:
  Correlator(const LaunchArgs& args, Crew& crew, int64_t y_phase, int64_t x_phase)
      : plan_(static_cast<const Blocking&>(args.schedule)),
        whole_(plan_.whole),
        crew_(crew),
        scratch_(Data(*args.scratch)),
        y_(whole_.y.Phase(y_phase)),
        x_(whole_.x.Phase(x_phase)),
        taps_(y_.taps * x_.taps),
        width_(plan_.loop.width),
        tiling_(whole_.batch, y_, x_, plan_.tile),
        source_(Bind(args, whole_.source)),
        filters_(Bind(args, whole_.filters)),
        target_(Bind(args, whole_.target)) {
    filters_.data += y_phase * filters_.y + x_phase * filters_.x;
    filters_.y *= whole_.y.phases;
    filters_.x *= whole_.x.phases;
    target_.data += whole_.y.FirstPlace(y_phase) * target_.y;
    target_.data += whole_.x.FirstPlace(x_phase) * target_.x;
    target_.y *= whole_.y.period;
    target_.x *= whole_.x.period;
  }

  void FindTarget() const {
    if (tiling_.count() == 0) return;
    PackFilters();
    // Neighbouring tasks share their panels.
    Share(tiling_.count() * plan_.panel_sets(), [&](int64_t task, const Desk<T>& desk) {
      FindTile(tiling_.At(task % tiling_.count()), PanelSetAt(task / tiling_.count()), desk);
    });
  }

  void FindFilters() const {
    const int64_t blocks = CeilDiv(whole_.inputs, plan_.channels_at_once);
    const int64_t per_piece = blocks * plan_.panel_sets();
    Share(plan_.pieces * per_piece, [&](int64_t task, const Desk<T>& desk) {
      FindPiece(task / per_piece, Part(task % blocks, plan_.channels_at_once, whole_.inputs),
                PanelSetAt(task % per_piece / blocks), desk);
    });
    if (plan_.pieces > 1) MergePieces();
  }

 private:
  struct PanelSet : Range {
    int64_t bundle;
  };

  static Tensor<T> Bind(const LaunchArgs& args, const GroupedTensor& tensor) {
    return {tensor, Elements<T>(tensor.operand < 0 ? args.output : args.operands[tensor.operand])};
  }

  PanelSet PanelSetAt(int64_t index) const {
    const int64_t sets = CeilDiv(plan_.panels, plan_.panels_at_once);
    return {Part(index % sets, plan_.panels_at_once, plan_.panels), index / sets};
  }

  void Share(int64_t tasks, absl::FunctionRef<void(int64_t, const Desk<T>&)> body) const {
    std::atomic<int64_t> next = 0;
    crew_.ForEach(std::min(plan_.workers, tasks), [&](int64_t worker) {
      std::byte* own = scratch_ + plan_.shared_bytes + worker * plan_.own.bytes();
      const auto at = [own](Slot<std::byte> slot) { return reinterpret_cast<T*>(slot.In(own)); };
      const Desk<T> desk = {at(plan_.patch), at(plan_.sums), at(plan_.panel),
                            plan_.window_offsets.In(own), plan_.tap_offsets.In(own)};
      for (int64_t task = next++; task < tasks && crew_.ShouldGoOn(); task = next++) {
        body(task, desk);
      }
    });
  }

  T* shared() const { return reinterpret_cast<T*>(scratch_); }
  int64_t filters_size() const { return whole_.groups * whole_.outputs * whole_.inputs * taps_; }

  // As [lane, channel, y, x], from the source's channel `first` on.
  Box<T> FiltersBox(T* filters, const Panel& panel, int64_t first) const {
    return {filters + panel.group * filters_.group + panel.channel * filters_.outer +
                first * filters_.channel,
            {plan_.lanewise ? filters_.group : filters_.outer, filters_.channel, filters_.y,
             filters_.x}};
  }

  // As [lane, image, y, x].
  Box<T> TargetBox(const Panel& panel, const Tile& tile) const {
    return {
        target_.data + panel.group * target_.group + panel.channel * target_.channel +
            tile.images.first * target_.outer + tile.y.first * target_.y + tile.x.first * target_.x,
        {plan_.lanewise ? target_.group : target_.channel, target_.outer, target_.y, target_.x}};
  }

  static BoxDims SidesOf(const Panel& panel, const Tile& tile) {
    return {panel.lanes, tile.images.count, tile.y.count, tile.x.count};
  }

  // Spare lanes are zeroed, since the bytes that they held might be slow subnormals.
  void Pack(T* panel, const Box<T>& from, const BoxDims& sides) const {
    if (sides[0] < width_) std::fill_n(panel, sides[1] * sides[2] * sides[3] * width_, 0);
    CopyBox(LanesLast(panel, width_, sides), from, sides);
  }

  T* PackedFilters(int64_t bundle, int64_t panel, int64_t channel) const {
    return shared() + ((bundle * plan_.panels + panel) * whole_.inputs + channel) * taps_ * width_;
  }

  void PackFilters() const {
    const int64_t share = CeilDiv(kTaskWork / 16, whole_.inputs * taps_ * width_);
    crew_.ForEachPart(plan_.bundles * plan_.panels, share, [&](Range part) {
      for (int64_t i = part.first; i < part.end(); ++i) {
        const Panel panel = plan_.PanelAt(i / plan_.panels, i % plan_.panels);
        Pack(PackedFilters(0, i, 0), FiltersBox(filters_.data, panel, 0),
             {panel.lanes, whole_.inputs, y_.taps, x_.taps});
      }
    });
  }

  void FillPatch(const Patch& patch, int64_t bundle, Range channels, bool is_fresh, T* data) const {
    const Panel panel = plan_.PanelAt(bundle, 0);
    const int64_t lanes = plan_.lanewise ? panel.lanes : 1;
    T* first = source_.data + panel.group * source_.group + channels.first * source_.channel;
    if (is_fresh) patch.Clear(data, lanes);
    patch.Fill(data, {first, {source_.group, source_.channel, source_.y, source_.x}}, source_.outer,
               channels.count, lanes);
  }

  void FindTile(const Tile& tile, const PanelSet& panels, const Desk<T>& desk) const {
    const Patch patch(y_, x_, tile, plan_.channels_at_once, plan_.patch_width());
    const auto windows = patch.ListWindows(desk.window_offsets);
    const auto taps = patch.ListTaps(desk.tap_offsets);
    for (int64_t first = 0; first < whole_.inputs; first += plan_.channels_at_once) {
      if (first > 0 && !crew_.ShouldGoOn()) return;
      const Range channels = {first, std::min(plan_.channels_at_once, whole_.inputs - first)};
      FillPatch(patch, panels.bundle, channels, first == 0, desk.patch);
      for (int64_t i = 0; i < panels.count; ++i) {
        T* sums = desk.sums + i * plan_.sums_pitch;
        plan_.loop.multiply({desk.patch, windows, taps.first(channels.count * taps_),
                             PackedFilters(panels.bundle, panels.first + i, first), sums,
                             first > 0});
        if (channels.end() < whole_.inputs) continue;
        const Panel panel = plan_.PanelAt(panels.bundle, panels.first + i);
        const BoxDims sides = SidesOf(panel, tile);
        CopyBox(TargetBox(panel, tile), LanesLast(sums, width_, sides), sides);
      }
    }
  }

  void FindPiece(int64_t piece, Range channels, const PanelSet& panels, const Desk<T>& desk) const {
    const Range tiles = Part(piece, CeilDiv(tiling_.count(), plan_.pieces), tiling_.count());
    for (int64_t index = tiles.first; index < tiles.end(); ++index) {
      if (!crew_.ShouldGoOn()) return;
      const Tile tile = tiling_.At(index);
      const Patch patch(y_, x_, tile, channels.count, plan_.patch_width());
      const auto windows = patch.ListWindows(desk.window_offsets);
      const auto taps = patch.ListTaps(desk.tap_offsets);
      FillPatch(patch, panels.bundle, channels, true, desk.patch);
      for (int64_t i = 0; i < panels.count; ++i) {
        const Panel panel = plan_.PanelAt(panels.bundle, panels.first + i);
        Pack(desk.panel, TargetBox(panel, tile), SidesOf(panel, tile));
        plan_.loop.multiply({desk.patch, taps, windows, desk.panel,
                             desk.sums + i * plan_.sums_pitch, index > tiles.first});
      }
    }
    T* filters = plan_.pieces > 1 ? shared() + piece * filters_size() : filters_.data;
    for (int64_t i = 0; i < panels.count; ++i) {
      const Panel panel = plan_.PanelAt(panels.bundle, panels.first + i);
      const BoxDims sides = {panel.lanes, channels.count, y_.taps, x_.taps};
      CopyBox(FiltersBox(filters, panel, channels.first),
              LanesLast(desk.sums + i * plan_.sums_pitch, width_, sides), sides);
    }
  }

  void MergePieces() const {
    constexpr int64_t kRun = 512;
    const int64_t size = filters_size();
    crew_.ForEachPart(size, RoundUp(kTaskWork / 8 / plan_.pieces, kRun), [&](Range part) {
      for (int64_t first = part.first; first < part.end(); first += kRun) {
        const int64_t count = std::min(kRun, part.end() - first);
        double totals[kRun] = {};
        for (int64_t piece = 0; piece < plan_.pieces; ++piece) {
          const T* sums = shared() + piece * size + first;
          for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
        }
        std::copy_n(totals, count, filters_.data + first);
      }
    });
  }

  const Blocking& plan_;
  const Correlation& whole_;
  Crew& crew_;
  std::byte* scratch_;
  ir::Slide y_;
  ir::Slide x_;
  int64_t taps_;
  int64_t width_;
  Tiling tiling_;
  Tensor<T> source_;
  Tensor<T> filters_;
  Tensor<T> target_;
};

template <typename T>
class ConvolutionProgram final : public CpuProgram {
 public:
  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const Correlation& whole = static_cast<const Blocking&>(args.schedule).whole;
    if (whole.finds_filters) return Correlator<T>(args, crew, 0, 0).FindFilters();
    if (whole.has_gaps()) {
      crew.ForEachPart(ir::ElementCount(args.shape), kTaskWork / 4, [&](Range part) {
        std::fill_n(Elements<T>(args.output) + part.first, part.count, 0);
      });
    }
    for (int64_t phase = 0; phase < whole.phases() && crew.ShouldGoOn(); ++phase) {
      Correlator<T>(args, crew, phase / whole.x.phases, phase % whole.x.phases).FindTarget();
    }
  }
};

}  // namespace

std::shared_ptr<const Schedule> FitConvolution(const ir::Kernel& kernel, const Geometry& geometry,
                                               int threads) {
  return std::make_shared<Blocking>(kernel, geometry, threads);
}

std::unique_ptr<CpuProgram> CompileConvolution(ir::DType dtype) {
  if (dtype == ir::DType::kFloat32) return std::make_unique<ConvolutionProgram<float>>();
  return std::make_unique<ConvolutionProgram<double>>();
}

}  // namespace tensord::kernels::cpu
