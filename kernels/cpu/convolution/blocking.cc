#include "kernels/cpu/convolution/blocking.h"

#include <algorithm>

namespace tensord::kernels::cpu {
namespace {

// These sizes keep a task's patch, panels and sums in the second-level cache.
constexpr int64_t kMostTaps = 576;
constexpr int64_t kMostChannels = 256;
constexpr int64_t kTileElements = 1 << 15;
constexpr int64_t kLargestPatch = 1 << 17;
constexpr int64_t kLongestLine = 128;
// The places of a tile. With fewer, reading a panel would cost more than multiplying by it.
constexpr int64_t kFewestPlaces = 128;
constexpr int64_t kMostPlaces = 1024;

constexpr int64_t kWantedTasks = 32;
// Multiplications: about 20 microseconds.
constexpr double kLeastWork = 1 << 21;
// What it costs to move an element into the loop's layout, or out of it.
constexpr int64_t kMoveCost = 32;
// With fewer places, storing and merging a piece's sums would show.
constexpr int64_t kShortestPiece = 1024;

// The size of the fewest equal parts of at most `most`.
int64_t EvenPart(int64_t total, int64_t most) {
  return CeilDiv(total, CeilDiv(total, std::max<int64_t>(most, 1)));
}

Tile TileOf(int64_t batch, const ir::Slide& y, const ir::Slide& x, int64_t places) {
  const int64_t width = EvenPart(x.places, y.places > 1 ? std::min(kLongestLine, places) : places);
  const int64_t height = EvenPart(y.places, places / width);
  return {{0, EvenPart(batch, places / (width * height))}, {0, height}, {0, width}};
}

}  // namespace

Blocking::Blocking(const ir::Kernel& kernel, const Geometry& geometry, int threads)
    : whole(kernel, geometry), y(whole.y.Widest()), x(whole.x.Widest()) {
  ChooseLanes(kernel.operands[0].dtype);
  ChooseBlocks();
  workers = std::min<int64_t>(workers, threads);
  LayOutScratch(SizeOf(kernel.operands[0].dtype));
  bytes = sizeof(Blocking);
}

int64_t Blocking::tiles() const {
  return CeilDiv(whole.batch, tile.images.count) * CeilDiv(y.places, tile.y.count) *
         CeilDiv(x.places, tile.x.count);
}

int64_t Blocking::tasks() const {
  return panel_sets() * (whole.finds_filters ? pieces * channel_blocks() : tiles());
}

Tile Blocking::TileAt(int64_t index) const {
  const int64_t down = CeilDiv(y.places, tile.y.count);
  const int64_t across = CeilDiv(x.places, tile.x.count);
  return {Part(index / across / down, tile.images.count, whole.batch),
          Part(index / across % down, tile.y.count, y.places),
          Part(index % across, tile.x.count, x.places)};
}

PanelSet Blocking::PanelSetAt(int64_t index) const {
  const int64_t sets = CeilDiv(panels, panels_at_once);
  return {Part(index % sets, panels_at_once, panels), index / sets};
}

Panel Blocking::PanelAt(int64_t bundle, int64_t index) const {
  const Range lanes =
      lanewise ? Part(bundle, loop.width, whole.groups) : Part(index, loop.width, whole.outputs);
  return {lanewise ? lanes.first : bundle, lanewise ? index : lanes.first, lanes.count};
}

void Blocking::ChooseLanes(ir::DType dtype) {
  const WindowLoop of_channels = FindWindowLoop(dtype, whole.outputs);
  const WindowLoop of_groups = FindLanewiseLoop(dtype);
  // The latter loads a vector for each multiplication, so it must save a good part of them.
  lanewise = 3 * RoundUp(whole.groups, of_groups.width) * whole.outputs <
             2 * RoundUp(whole.outputs, of_channels.width) * whole.groups;
  loop = lanewise ? of_groups : of_channels;
  bundles = lanewise ? CeilDiv(whole.groups, loop.width) : whole.groups;
  panels = lanewise ? whole.outputs : CeilDiv(whole.outputs, loop.width);
}

void Blocking::ChooseBlocks() {
  const int64_t taps = y.taps * x.taps;
  channels_at_once =
      EvenPart(whole.inputs, std::min(kMostTaps / taps, kMostChannels / patch_width()));
  panels_at_once = EvenPart(panels, kMostChannels / loop.width);
  const int64_t widest = std::max(channels_at_once * patch_width(), panels_at_once * loop.width);
  int64_t places = std::clamp(kTileElements / widest, 2 * kFewestPlaces, kMostPlaces);
  tile = TileOf(whole.batch, y, x, places);
  // A huge window makes for a huge patch in any case, and then neighbours should share it.
  const int64_t room = std::max(kLargestPatch, 2 * channels_at_once * taps * patch_width());
  while (Patch(y, x, tile, channels_at_once, patch_width()).size() > room) {
    tile = TileOf(whole.batch, y, x, places /= 2);
  }

  const double work = static_cast<double>(whole.batch * y.places * x.places) *
                      static_cast<double>(bundles * panels * loop.width) *
                      static_cast<double>((whole.inputs * taps + kMoveCost) * whole.phases());
  const double shares = std::max(work / kLeastWork, 1.0);
  const auto wanted = static_cast<int64_t>(std::min<double>(shares, kWantedTasks));
  whole.finds_filters ? CutFilters(wanted) : CutTarget(wanted, places);
  workers = static_cast<int64_t>(std::min(static_cast<double>(tasks()), shares));
}

void Blocking::CutTarget(int64_t wanted, int64_t places) {
  while (2 * tasks() < wanted && places >= 4 * kFewestPlaces) {
    tile = TileOf(whole.batch, y, x, places /= 2);
  }
  while (2 * tasks() < wanted && panels_at_once > 1) panels_at_once = CeilDiv(panels_at_once, 2);
}

void Blocking::CutFilters(int64_t wanted) {
  const int64_t most = std::min(CeilDiv(wanted, tasks()),
                                CeilDiv(whole.batch * y.places * x.places, kShortestPiece));
  pieces = CeilDiv(tiles(), CeilDiv(tiles(), most));
  while (2 * tasks() < wanted && panels_at_once > 1) panels_at_once = CeilDiv(panels_at_once, 2);
  // Each block of channels packs the target anew.
  while (2 * tasks() < wanted && channels_at_once / 2 * y.taps * x.taps >= kMostTaps / 8) {
    channels_at_once = CeilDiv(channels_at_once, 2);
  }
}

void Blocking::LayOutScratch(int element_size) {
  const int64_t taps = channels_at_once * y.taps * x.taps;
  sums_pitch = ((whole.finds_filters ? taps : tile.size()) + kSpareRows) * loop.width;
  const auto elements = [&](int64_t count) { return own.Add<std::byte>(count * element_size); };
  patch = elements(Patch(y, x, tile, channels_at_once, patch_width()).size());
  sums = elements(panels_at_once * sums_pitch);
  panel = elements(whole.finds_filters ? tile.size() * loop.width : 0);
  window_offsets = own.Add<int64_t>(tile.size());
  tap_offsets = own.Add<int64_t>(taps);

  const int64_t channels =
      whole.finds_filters ? whole.groups * whole.outputs : bundles * panels * loop.width;
  filters_pitch = channels * whole.inputs * y.taps * x.taps;
  const int64_t copies = !whole.finds_filters ? whole.phases() : pieces > 1 ? pieces : 0;
  shared_bytes = RoundUp(copies * filters_pitch * element_size, 64);
  scratch_bytes = shared_bytes + workers * own.bytes();
}

}  // namespace tensord::kernels::cpu
