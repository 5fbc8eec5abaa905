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

Tiling::Tiling(int64_t batch, const ir::Slide& y, const ir::Slide& x, const Tile& largest)
    : batch(batch),
      height(y.places),
      width(x.places),
      largest(largest),
      down(CeilDiv(height, largest.y.count)),
      across(CeilDiv(width, largest.x.count)) {}

Tile Tiling::At(int64_t index) const {
  return {Part(index / across / down, largest.images.count, batch),
          Part(index / across % down, largest.y.count, height),
          Part(index % across, largest.x.count, width)};
}

Blocking::Blocking(const ir::Kernel& kernel, const Geometry& geometry, int threads)
    : whole(kernel, geometry) {
  ChooseLanes(kernel.operands[0].dtype);
  ChooseBlocks();
  workers = std::min<int64_t>(workers, threads);
  LayOutScratch(SizeOf(kernel.operands[0].dtype));
  bytes = sizeof(Blocking);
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
  const ir::Slide y = whole.y.Widest();
  const ir::Slide x = whole.x.Widest();
  const int64_t taps = y.taps * x.taps;
  const int64_t all_places = whole.batch * y.places * x.places;
  const double work = static_cast<double>(all_places) *
                      static_cast<double>(bundles * panels * loop.width) *
                      static_cast<double>(whole.inputs * taps + kMoveCost);
  const auto wanted = static_cast<int64_t>(std::clamp<double>(work / kLeastWork, 1, kWantedTasks));

  channels_at_once =
      EvenPart(whole.inputs, std::min(kMostTaps / taps, kMostChannels / patch_width()));
  panels_at_once = EvenPart(panels, kMostChannels / loop.width);
  const int64_t widest = std::max(channels_at_once * patch_width(), panels_at_once * loop.width);
  int64_t places = std::clamp(kTileElements / widest, 2 * kFewestPlaces, kMostPlaces);
  tile = TileOf(whole.batch, y, x, places);
  while (places > 1 && Patch(y, x, tile, channels_at_once, patch_width()).size() > kLargestPatch) {
    tile = TileOf(whole.batch, y, x, places /= 2);
  }
  const auto tiles = [&] { return Tiling(whole.batch, y, x, tile).count(); };

  int64_t tasks = 0;
  if (whole.finds_filters) {
    const int64_t blocks = panel_sets() * CeilDiv(whole.inputs, channels_at_once);
    const int64_t most = std::min(CeilDiv(wanted, blocks), CeilDiv(all_places, kShortestPiece));
    pieces = CeilDiv(tiles(), CeilDiv(tiles(), most));
    const auto count = [&] {
      return pieces * panel_sets() * CeilDiv(whole.inputs, channels_at_once);
    };
    while (2 * count() < wanted && panels_at_once > 1) panels_at_once = CeilDiv(panels_at_once, 2);
    while (2 * count() < wanted && channels_at_once * taps >= kMostTaps / 4 &&
           channels_at_once > 1) {
      channels_at_once = CeilDiv(channels_at_once, 2);
    }
    tasks = count();
  } else {
    const auto count = [&] { return tiles() * panel_sets(); };
    while (2 * count() < wanted && places >= 4 * kFewestPlaces) {
      tile = TileOf(whole.batch, y, x, places /= 2);
    }
    while (2 * count() < wanted && panels_at_once > 1) panels_at_once = CeilDiv(panels_at_once, 2);
    tasks = count();
  }
  workers = std::min<double>(static_cast<double>(tasks), std::max(work / kLeastWork, 1.0));
}

void Blocking::LayOutScratch(int element_size) {
  const ir::Slide y = whole.y.Widest();
  const ir::Slide x = whole.x.Widest();
  const int64_t taps = channels_at_once * y.taps * x.taps;
  const int64_t filter = whole.inputs * y.taps * x.taps;
  sums_pitch = ((whole.finds_filters ? taps : tile.size()) + kSpareRows) * loop.width;
  const auto elements = [&](int64_t count) { return own.Add<std::byte>(count * element_size); };
  patch = elements(Patch(y, x, tile, channels_at_once, patch_width()).size());
  sums = elements(panels_at_once * sums_pitch);
  panel = elements(whole.finds_filters ? tile.size() * loop.width : 0);
  window_offsets = own.Add<int64_t>(tile.size());
  tap_offsets = own.Add<int64_t>(taps);

  const int64_t partial_filters = pieces > 1 ? pieces * whole.groups * whole.outputs : 0;
  const int64_t filters = whole.finds_filters ? partial_filters : bundles * panels * loop.width;
  shared_bytes = RoundUp(filters * filter * element_size, 64);
  scratch_bytes = shared_bytes + workers * own.bytes();
}

}  // namespace tensord::kernels::cpu
