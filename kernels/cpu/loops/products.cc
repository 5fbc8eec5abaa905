// A matrix product, a tile of sums at a time. The tile stays in registers, the few rows of `a` that
// it reads stay in the first-level cache, and a packed `b` stays in the second.
#include <algorithm>
#include <array>
#include <utility>

#include "kernels/arithmetic.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/products.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

#include "kernels/cpu/loops/square-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// With these, a tile leaves a few of 32 or 16 registers for the factors.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;

template <typename T>
struct Tile {
  int64_t depth;
  const T* a;
  int64_t a_row_stride;
  int64_t a_stride;
  const T* b;
  int64_t b_pitch;
  T* c;
  int64_t c_pitch;
  bool adds;
};

// Every loop over the tile is unrolled outright, or g++ would keep the sums in memory.
template <typename T, int kRows, int kVectors>
void MultiplyTile(const Tile<T>& tile) {
  const hn::ScalableTag<T> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  constexpr int64_t kLine = kCacheLine / sizeof(T);
  auto [depth, a, a_row_stride, a_stride, b, b_pitch, c, c_pitch, adds] = tile;
  hn::Vec<decltype(d)> sums[kRows * kVectors];
#pragma GCC unroll 24
  for (int at = 0; at < kRows * kVectors; ++at) {
    __builtin_prefetch(c + at / kVectors * c_pitch + at % kVectors * kLanes);
    sums[at] = hn::Zero(d);
  }
  for (; depth > 0; depth -= kLine) {
    for (int row = kRows; row < 2 * kRows; ++row) __builtin_prefetch(a + row * a_row_stride);
    for (int64_t steps = std::min(depth, kLine); steps > 0; --steps, a += a_stride, b += b_pitch) {
#pragma GCC unroll 24
      for (int at = 0; at < kRows * kVectors; ++at) {
        sums[at] = hn::MulAdd(hn::Set(d, a[at / kVectors * a_row_stride]),
                              hn::LoadU(d, b + at % kVectors * kLanes), sums[at]);
      }
    }
  }
#pragma GCC unroll 24
  for (int at = 0; at < kRows * kVectors; ++at) {
    T* const to = c + at / kVectors * c_pitch + at % kVectors * kLanes;
    hn::StoreU(adds ? sums[at] + hn::LoadU(d, to) : sums[at], d, to);
  }
}

template <typename T, int... kShapes>
constexpr auto TileLoops(std::integer_sequence<int, kShapes...> /*shapes*/) {
  return std::array{MultiplyTile<T, kShapes / kTileVectors + 1, kShapes % kTileVectors + 1>...};
}

template <typename T>
Block At(const Block& matrix, int64_t row, int64_t column) {
  return {static_cast<T*>(matrix.data) + row * matrix.row_stride + column * matrix.stride,
          matrix.row_stride, matrix.stride};
}

// Quicker than the general copy, for rows of a few vectors.
template <typename T>
HWY_INLINE void CopyNarrow(Block to, Block from, int64_t rows, int64_t columns) {
  constexpr int64_t kRowsAhead = 12;
  if (to.stride != 1 || from.stride != 1) return FindCopy(sizeof(T))(to, from, rows, columns);
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto* out = static_cast<T*>(to.data);
  const auto* in = static_cast<const T*>(from.data);
  for (; rows > 0; --rows, out += to.row_stride, in += from.row_stride) {
    if (rows > kRowsAhead) Prefetch(in + kRowsAhead * from.row_stride, columns * sizeof(T));
    int64_t at = 0;
    for (; at + lanes <= columns; at += lanes) hn::StoreU(hn::LoadU(d, in + at), d, out + at);
    if (at < columns) hn::SafeCopyN(columns - at, d, in + at, out + at);
  }
}

// Into dense rows. Dense columns are turned in squares of whole vectors.
template <typename T>
void Pack(Block to, Block from, int64_t rows, int64_t columns) {
  constexpr auto kSide = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
  int64_t done = 0;
  if constexpr (kSide > 1) {
    if (from.row_stride == 1 && columns % kSide == 0) done = rows - rows % kSide;
    for (int64_t left = 0; left < columns; left += kSide) {
      for (int64_t top = 0; top < done; top += kSide) {
        const auto* square = static_cast<const T*>(At<T>(from, top, left).data);
        for (int64_t i = kSide; i < 2 * kSide; ++i) __builtin_prefetch(square + i * from.stride);
        TransposeSquare(static_cast<T*>(At<T>(to, top, left).data), to.row_stride, square,
                        from.stride, std::make_index_sequence<kSide>());
      }
    }
  }
  CopyNarrow<T>(At<T>(to, done, 0), At<T>(from, done, 0), rows - done, columns);
}

template <typename T>
void Multiply(const Product& product) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
  constexpr int64_t kWidth = kTileVectors * kLanes;
  static constexpr auto kLoops =
      TileLoops<T>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  const auto& [m, n, k, a, b, c, adds, packs] = product;

  // Each strip of `b` from here on is copied, with its rows end to end and in whole vectors.
  const int64_t packed_from = packs ? 0 : n % kLanes == 0 ? n : n - n % kWidth;
  T* const packed = reinterpret_cast<T*>(
      ThreadScratch(RoundUp(n - packed_from, kLanes) * k * int64_t{sizeof(T)}));
  for (int64_t left = packed_from; left < n; left += kWidth) {
    const int64_t columns = std::min(kWidth, n - left);
    const int64_t pitch = RoundUp(columns, kLanes);
    T* const strip = packed + (left - packed_from) * k;
    if (columns < pitch) std::fill_n(strip, k * pitch, 0);
    Pack<T>({strip, pitch, 1}, At<T>(b, 0, left), k, columns);
  }

  alignas(kCacheLine) T spare[kTileRows * kWidth] = {};
  for (int64_t top = 0; top < m; top += kTileRows) {
    const int64_t rows = std::min<int64_t>(kTileRows, m - top);
    for (int64_t left = 0; left < n; left += kWidth) {
      const int64_t columns = std::min(kWidth, n - left);
      const int64_t vectors = CeilDiv(columns, kLanes);
      const Block result = At<T>(c, top, left);
      const bool in_place = c.stride == 1 && columns % kLanes == 0;
      const bool is_packed = left >= packed_from;
      // The caller's next part lies below this one.
      for (int64_t row = k; !is_packed && top == 0 && row < 2 * k; ++row) {
        Prefetch(At<T>(b, row, left).data, columns * sizeof(T));
      }
      if (!in_place && adds) CopyNarrow<T>({spare, kWidth, 1}, result, rows, columns);
      kLoops[(rows - 1) * kTileVectors + vectors - 1](
          {k, static_cast<T*>(At<T>(a, top, 0).data), a.row_stride, a.stride,
           is_packed ? packed + (left - packed_from) * k : static_cast<T*>(b.data) + left,
           is_packed ? vectors * kLanes : b.row_stride,
           in_place ? static_cast<T*>(result.data) : spare, in_place ? c.row_stride : kWidth,
           adds});
      if (!in_place) CopyNarrow<T>(result, {spare, kWidth, 1}, rows, columns);
    }
  }
}

void DispatchProduct(const Product& product, ir::DType dtype) {
  dtype == ir::DType::kFloat32 ? Multiply<float>(product) : Multiply<double>(product);
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(DispatchProduct);

void ComputeProduct(const Product& product, ir::DType dtype) {
  HWY_DYNAMIC_DISPATCH(DispatchProduct)(product, dtype);
}

}  // namespace tensord::kernels::cpu
#endif
