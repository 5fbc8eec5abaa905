#include "kernels/cpu/convolution/patch.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/arithmetic.h"

namespace tensord::kernels::cpu {
namespace {

std::span<const int64_t> ListOffsets(int64_t* offsets, int64_t first,
                                     const std::array<int64_t, 3>& sides,
                                     const std::array<int64_t, 3>& strides) {
  int64_t* next = offsets;
  for (int64_t i = 0; i < sides[0]; ++i) {
    for (int64_t j = 0; j < sides[1]; ++j) {
      const int64_t start = first + i * strides[0] + j * strides[1];
      for (int64_t k = 0; k < sides[2]; ++k) *next++ = start + k * strides[2];
    }
  }
  return {offsets, next};
}

bool IsPadded(const PatchAxis& axis) {
  return std::min(axis.Inside(0).count, axis.Inside(axis.runs - 1).count) < axis.length;
}

}  // namespace

PatchAxis::PatchAxis(const ir::Slide& slide, Range places)
    : side(slide.image), origin(places.first * slide.stride - slide.padding) {
  const int64_t reach = (slide.taps - 1) * slide.dilation;
  const int64_t span = (places.count - 1) * slide.stride + std::abs(reach) + 1;
  if (span <= places.count * slide.taps) {
    length = span;
    first_tap = std::max<int64_t>(-reach, 0);
    origin -= first_tap;
    place_step = slide.stride;
    tap_step = slide.dilation;
  } else {
    runs = slide.taps;
    length = tap_step = places.count;
    gap = slide.dilation;
    step = slide.stride;
    place_step = 1;
  }
}

Range PatchAxis::Inside(int64_t run) const {
  const auto before = [&](int64_t position) {
    return std::min(CeilDiv(std::max<int64_t>(position - SourceOf(run, 0), 0), step), length);
  };
  return {before(0), before(side) - before(0)};
}

Patch::Patch(const ir::Slide& y, const ir::Slide& x, const Tile& tile, int64_t channels,
             int64_t width)
    : tile_(tile),
      y_taps_(y.taps),
      x_taps_(x.taps),
      y_(y, tile.y),
      x_(x, tile.x),
      channels_(channels),
      width_(width),
      line_(x_.size() * width),
      plane_(y_.size() * line_) {}

std::span<const int64_t> Patch::ListWindows(int64_t* offsets) const {
  return ListOffsets(offsets, 0, {tile_.images.count, tile_.y.count, tile_.x.count},
                     {channels_ * plane_, y_.place_step * line_, x_.place_step * width_});
}

std::span<const int64_t> Patch::ListTaps(int64_t* offsets) const {
  return ListOffsets(offsets, y_.first_tap * line_ + x_.first_tap * width_,
                     {channels_, y_taps_, x_taps_},
                     {plane_, y_.tap_step * line_, x_.tap_step * width_});
}

template <typename T>
void Patch::Clear(T* patch, int64_t lanes) const {
  if (lanes < width_ || IsPadded(y_) || IsPadded(x_)) std::fill_n(patch, size(), 0);
}

template <typename T>
void Patch::Fill(T* patch, const Box<T>& source, int64_t image_stride, int64_t channels,
                 int64_t lanes) const {
  const auto [lane_stride, channel_stride, y_stride, x_stride] = source.strides;
  const BoxDims strides = {lane_stride, channel_stride, y_.step * y_stride, x_.step * x_stride};
  for (int64_t y_run = 0; y_run < y_.runs; ++y_run) {
    const Range y = y_.Inside(y_run);
    for (int64_t x_run = 0; x_run < x_.runs && y.count > 0; ++x_run) {
      const Range x = x_.Inside(x_run);
      if (x.count == 0) continue;
      T* to =
          patch + (y_run * y_.length + y.first) * line_ + (x_run * x_.length + x.first) * width_;
      T* from = source.data + y_.SourceOf(y_run, y.first) * y_stride +
                x_.SourceOf(x_run, x.first) * x_stride;
      for (int64_t i = 0; i < tile_.images.count; ++i) {
        CopyBox<T>({to + i * channels_ * plane_, {1, plane_, line_, width_}},
                   {from + (tile_.images.first + i) * image_stride, strides},
                   {lanes, channels, y.count, x.count});
      }
    }
  }
}

template void Patch::Clear(float*, int64_t) const;
template void Patch::Clear(double*, int64_t) const;
template void Patch::Fill(float*, const Box<float>&, int64_t, int64_t, int64_t) const;
template void Patch::Fill(double*, const Box<double>&, int64_t, int64_t, int64_t) const;

}  // namespace tensord::kernels::cpu
