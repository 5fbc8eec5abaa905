// A copy, with its padding, of what a tile of windows covers of the source. An element's offset is
// that of its window plus that of its tap, so the windows are read in place, with no test of
// bounds.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/convolution/box.h"
#include "kernels/cpu/range.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::cpu {

// Neighbouring windows.
struct Tile {
  Range images;
  Range y;
  Range x;

  int64_t size() const { return images.count * y.count * x.count; }
};

// The patch along one axis is one run of the source's positions. Where the windows would skip most
// of that, it is instead one run for each tap.
struct PatchAxis {
  PatchAxis(const ir::Slide& slide, Range places);

  int64_t size() const { return runs * length; }
  // The part of a run that lies inside the source.
  Range Inside(int64_t run) const;
  int64_t SourceOf(int64_t run, int64_t at) const { return origin + run * gap + at * step; }

  int64_t side;
  int64_t runs = 1;
  int64_t length;
  // In the source.
  int64_t origin;
  int64_t gap = 0;
  int64_t step = 1;
  // In the patch.
  int64_t place_step;
  int64_t first_tap = 0;
  int64_t tap_step;
};

// Laid out as [image, channel, y, x, lane].
class Patch {
 public:
  Patch(const ir::Slide& y, const ir::Slide& x, const Tile& tile, int64_t channels, int64_t width);

  int64_t size() const { return tile_.images.count * channels_ * plane_; }

  // Each writes offsets in row-major order: over the tile, or over [channel, y tap, x tap].
  std::span<const int64_t> ListWindows(int64_t* offsets) const;
  std::span<const int64_t> ListTaps(int64_t* offsets) const;

  // Zeros all that Fill leaves alone, if there is any.
  template <typename T>
  void Clear(T* patch, int64_t lanes) const;
  // From the source's first image, as [lane, channel, y, x], and those `image_stride` on. It may
  // fill fewer channels and lanes than the patch has.
  template <typename T>
  void Fill(T* patch, const Box<T>& source, int64_t image_stride, int64_t channels,
            int64_t lanes) const;

 private:
  Tile tile_;
  int64_t y_taps_;
  int64_t x_taps_;
  PatchAxis y_;
  PatchAxis x_;
  int64_t channels_;
  int64_t width_;
  int64_t line_;
  int64_t plane_;
};

}  // namespace tensord::kernels::cpu
