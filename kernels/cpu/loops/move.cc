// Casts and copies.
#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/move.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

#include "kernels/cpu/loops/square-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename To, typename From>
void Cast(void* out, void* const* in, int64_t count) {
  auto* to = static_cast<To*>(out);
  const auto* from = static_cast<const From*>(in[0]);
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) to[i] = ir::Convert<To>(from[i]);
}

template <typename T>
void Same(void* out, void* const* in, int64_t count) {
  if (out != in[0]) std::memcpy(out, in[0], count * sizeof(T));
}

Loop ChooseCast(ir::DType from, ir::DType to) {
  if (from == to) return DispatchBits(SizeOf(to), []<typename T>(T) -> Loop { return Same<T>; });
  return ir::Dispatch(from, [&]<typename From>(From) {
    return ir::Dispatch(to, []<typename To>(To) -> Loop { return Cast<To, From>; });
  });
}

// Each of the dense `lines` of `from` becomes a column of `to`.
template <typename T>
void Transpose(void* out, int64_t to_pitch, const void* in, int64_t from_pitch, int64_t lines,
               int64_t length) {
  constexpr int64_t kSide = 16 / sizeof(T);
  constexpr int64_t kAhead = std::max<int64_t>(kSide, 8);
  auto* to = static_cast<T*>(out);
  const auto* from = static_cast<const T*>(in);
  for (int64_t line = 0; line < lines; line += kSide) {
    // Far apart, lines are too short for the processor to see the next ones coming.
    if (from_pitch > 2 * length) {
      for (int64_t i = line + kAhead; i < std::min(lines, line + kAhead + kSide); ++i) {
        Prefetch(from + i * from_pitch, length * int64_t{sizeof(T)});
      }
    }
    int64_t at = 0;
    if constexpr (kSide > 1) {
      for (; line + kSide <= lines && at + kSide <= length; at += kSide) {
        TransposeSquare(to + at * to_pitch + line, to_pitch, from + line * from_pitch + at,
                        from_pitch, std::make_index_sequence<kSide>());
      }
    }
    for (int64_t i = line; i < std::min(lines, line + kSide) && at < length; ++i) {
      for (int64_t j = at; j < length; ++j) to[j * to_pitch + i] = from[i * from_pitch + j];
    }
  }
}

template <typename T>
void Copy(Block to, Block from, int64_t rows, int64_t columns) {
  if (std::min(rows, columns) * sizeof(T) >= 16) {
    if (to.stride == 1 && from.row_stride == 1 && from.stride > 1) {
      return Transpose<T>(to.data, to.row_stride, from.data, from.stride, columns, rows);
    }
    if (from.stride == 1 && to.row_stride == 1 && to.stride > 1) {
      return Transpose<T>(to.data, to.stride, from.data, from.row_stride, rows, columns);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    T* out = static_cast<T*>(to.data) + row * to.row_stride;
    const T* in = static_cast<const T*>(from.data) + row * from.row_stride;
    if (to.stride == 1 && from.stride == 1) {
      TENSORD_INDEPENDENT
      for (int64_t i = 0; i < columns; ++i) out[i] = in[i];
    } else if (to.stride == 1 && from.stride == 0) {
      const T value = *in;
      for (int64_t i = 0; i < columns; ++i) out[i] = value;
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) out[i * to.stride] = in[i * from.stride];
    }
  }
}

CopyLoop ChooseCopy(int element_size) {
  return DispatchBits(element_size, []<typename T>(T) -> CopyLoop { return Copy<T>; });
}

void StreamBytes(uint8_t* to, const uint8_t* from, int64_t bytes) {
  // Only whole cache lines gain from streaming.
  const hn::CappedTag<uint8_t, kCacheLine> d;
  const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  const int64_t tail = bytes - (bytes - head) % kCacheLine;
  if (head > 0) std::memcpy(to, from, head);
  for (int64_t i = head; i < tail; i += hn::Lanes(d)) hn::Stream(hn::LoadU(d, from + i), d, to + i);
  if (tail < bytes) std::memcpy(to + tail, from + tail, bytes - tail);
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <hwy/cache_control.h>

namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseCast);
HWY_EXPORT(ChooseCopy);
HWY_EXPORT(StreamBytes);

Loop FindCast(ir::DType from, ir::DType to) { return HWY_DYNAMIC_DISPATCH(ChooseCast)(from, to); }
CopyLoop FindCopy(int element_size) { return HWY_DYNAMIC_DISPATCH(ChooseCopy)(element_size); }

void StreamCopy(void* to, const void* from, int64_t bytes) {
  HWY_DYNAMIC_DISPATCH(StreamBytes)
  (static_cast<uint8_t*>(to), static_cast<const uint8_t*>(from), bytes);
}

void FinishStreaming() { hwy::FlushStream(); }

}  // namespace tensord::kernels::cpu
#endif
