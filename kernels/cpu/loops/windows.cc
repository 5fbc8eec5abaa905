#include "kernels/cpu/loops/windows.h"

#include <algorithm>
#include <cstring>

#include "kernels/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/windows.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

#include "kernels/cpu/loops/square-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;

// Keeps kRows by kVectors sums in registers.
template <typename T, int kVectors, bool kLanewise>
void MultiplyWindows(const WindowProduct& product) {
  // Nine divides the taps of the commonest filters.
  constexpr int kRows = kVectors > (kHas32Registers ? 3 : 1) ? 6 : 9;
  static_assert(kRows <= kSpareRows + 1);
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const size_t last = product.rows.size() - 1;
  T* out = static_cast<T*>(product.sums);
  for (size_t first = 0; first <= last; first += kRows) {
    const T* rows[kRows];
    hn::Vec<decltype(d)> sums[kRows * kVectors];
#pragma GCC unroll 9
    for (int i = 0; i < kRows; ++i) {
      rows[i] = static_cast<const T*>(product.patch) + product.rows[std::min(first + i, last)];
    }
#pragma GCC unroll 32
    for (auto& sum : sums) sum = hn::Zero(d);

    const T* panel = static_cast<const T*>(product.panel);
    for (const int64_t step : product.steps) {
      hn::Vec<decltype(d)> right[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) right[j] = hn::Load(d, panel + j * lanes);
      panel += kVectors * lanes;
#pragma GCC unroll 9
      for (int i = 0; i < kRows; ++i) {
        const auto left = kLanewise ? hn::Load(d, rows[i] + step) : hn::Set(d, rows[i][step]);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          sums[i * kVectors + j] = hn::MulAdd(left, right[j], sums[i * kVectors + j]);
        }
      }
    }

    const bool adds = product.adds;
#pragma GCC unroll 32
    for (const auto& sum : sums) {
      hn::Store(adds ? hn::Add(sum, hn::Load(d, out)) : sum, d, out);
      out += lanes;
    }
  }
}

template <typename T, int kVectors, bool kLanewise = false>
WindowLoop LoopOf() {
  return {MultiplyWindows<T, kVectors, kLanewise>,
          static_cast<int64_t>(kVectors * hn::Lanes(hn::ScalableTag<T>()))};
}

template <typename T, int kVectors = kHas32Registers ? 4 : 2>
WindowLoop WidestLoop(int64_t columns) {
  const WindowLoop loop = LoopOf<T, kVectors>();
  if constexpr (kVectors > 1) {
    const int64_t needed = RoundUp(columns, loop.width / kVectors);
    if (8 * RoundUp(columns, loop.width) > 9 * needed) return WidestLoop<T, kVectors / 2>(columns);
  }
  return loop;
}

// The lanes of the widest vector, of at least 16 bytes.
template <typename T>
constexpr int64_t kWidestLanes = std::max<int64_t>(HWY_MAX_BYTES, 16) / sizeof(T);

// In the widest moves that fit. A row's last overlaps the one before.
template <typename T, int64_t kLanes = kWidestLanes<T>>
void CopyDenseRows(Block to, Block from, int64_t rows, int64_t columns) {
  if constexpr (kLanes > 1) {
    if (columns < kLanes) return CopyDenseRows<T, kLanes / 2>(to, from, rows, columns);
  }
  for (int64_t i = 0; i < rows; ++i) {
    T* out = static_cast<T*>(to.data) + i * to.row_stride;
    const T* in = static_cast<T*>(from.data) + i * from.row_stride;
    const auto move = [&](int64_t j) { std::memcpy(out + j, in + j, kLanes * sizeof(T)); };
    for (int64_t j = 0; j < columns - kLanes; j += kLanes) move(j);
    move(columns - kLanes);
  }
}

// In the largest squares that fit, along the rows. The last of a side overlaps the one before.
template <typename T, int64_t kSide = kWidestLanes<T>>
void TransposeRows(Block to, Block from, int64_t rows, int64_t columns) {
  if constexpr (kSide * sizeof(T) > 16) {
    if (std::min(rows, columns) < kSide)
      return TransposeRows<T, kSide / 2>(to, from, rows, columns);
  }
  const int64_t to_pitch = to.stride == 1 ? to.row_stride : to.stride;
  const int64_t from_pitch = to.stride == 1 ? from.stride : from.row_stride;
  for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
    const int64_t i = std::min(next_row, rows - kSide);
    for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
      const int64_t j = std::min(next_column, columns - kSide);
      TransposeSquare(static_cast<T*>(to.data) + i * to.row_stride + j * to.stride, to_pitch,
                      static_cast<T*>(from.data) + i * from.row_stride + j * from.stride,
                      from_pitch, std::make_index_sequence<kSide>());
    }
  }
}

template <typename T>
void CopyRows(Block to, Block from, int64_t rows, int64_t columns) {
  if (to.stride == 1 && from.stride == 1) return CopyDenseRows<T>(to, from, rows, columns);
  const bool transposes =
      (to.stride == 1 && from.row_stride == 1) || (from.stride == 1 && to.row_stride == 1);
  if (transposes && std::min(rows, columns) * sizeof(T) >= 16) {
    return TransposeRows<T>(to, from, rows, columns);
  }
  if (to.stride != 1 || from.stride != 2) {
    static const CopyLoop copy = FindCopy(sizeof(T));
    return copy(to, from, rows, columns);
  }
  for (int64_t i = 0; i < rows; ++i) {
    T* out = static_cast<T*>(to.data) + i * to.row_stride;
    const T* in = static_cast<T*>(from.data) + i * from.row_stride;
    TENSORD_INDEPENDENT
    for (int64_t j = 0; j < columns; ++j) out[j] = in[2 * j];
  }
}

CopyLoop ChooseRowsCopy(int element_size) {
  return element_size == 4 ? CopyRows<uint32_t> : CopyRows<uint64_t>;
}

WindowLoop ChooseWindowLoop(ir::DType dtype, int64_t columns) {
  return dtype == ir::DType::kFloat32 ? WidestLoop<float>(columns) : WidestLoop<double>(columns);
}

WindowLoop ChooseLanewiseLoop(ir::DType dtype) {
  return dtype == ir::DType::kFloat32 ? LoopOf<float, 1, true>() : LoopOf<double, 1, true>();
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseRowsCopy);
HWY_EXPORT(ChooseWindowLoop);
HWY_EXPORT(ChooseLanewiseLoop);

CopyLoop FindRowsCopy(int element_size) {
  return HWY_DYNAMIC_DISPATCH(ChooseRowsCopy)(element_size);
}

WindowLoop FindWindowLoop(ir::DType dtype, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(ChooseWindowLoop)(dtype, columns);
}

WindowLoop FindLanewiseLoop(ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseLanewiseLoop)(dtype);
}

}  // namespace tensord::kernels::cpu
#endif
