// The parts of sorting that Highway's own sort leaves to us, and the positions of a mask.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/order.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
int64_t Partition(void* out, const void* keys, int64_t count, uint64_t pivot) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* x = static_cast<const T*>(keys);
  T* low = static_cast<T*>(out);
  T* high = low + count;
  int64_t i = 0;
  // A store may spill into the gap between the two ends, while that has room.
  for (; i + 2 * lanes <= count; i += lanes) {
    const auto v = hn::LoadU(d, x + i);
    const auto above = hn::Gt(v, hn::Set(d, static_cast<T>(pivot)));
    hn::StoreU(hn::CompressNot(v, above), d, low);
    const auto highs = static_cast<int64_t>(hn::CountTrue(d, above));
    low += lanes - highs;
    hn::StoreU(hn::Reverse(d, hn::Compress(v, above)), d, high - lanes);
    high -= highs;
  }
  for (; i < count; ++i) (x[i] > pivot ? *--high : *low++) = x[i];
  return low - static_cast<T*>(out);
}

// Batcher's merge exchange, which compares the same pairs whatever the keys. A row is a lane.
template <typename T, int64_t kLanes>
HWY_INLINE void RunNetwork(T (*keys)[kLanes], int64_t count) {
  const hn::CappedTag<T, kLanes> d;
  const auto top = static_cast<int64_t>(std::bit_ceil<uint64_t>(count) / 2);
  for (int64_t bit = top; bit > 0; bit /= 2) {
    for (int64_t span = 2 * top; span > bit; span /= 2) {
      const int64_t side = span > top ? 0 : bit;
      const int64_t gap = span > top ? bit : span - bit;
      // Each i that has `side` as its `bit`.
      for (int64_t i = side; i + gap < count; i = (((i | bit) + 1) & ~bit) | side) {
        for (int64_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
          const auto a = hn::Load(d, keys[i] + lane), b = hn::Load(d, keys[i + gap] + lane);
          hn::Store(hn::Min(a, b), d, keys[i] + lane);
          hn::Store(hn::Max(a, b), d, keys[i + gap] + lane);
        }
      }
    }
  }
}

template <typename T>
void SortShortRows(void* out, const void* keys, int64_t rows, int64_t columns) {
  constexpr int64_t kLanes = kCacheLine / sizeof(T);
  const CopyLoop copy = FindCopy(sizeof(T));
  alignas(kCacheLine) T lanes[kShortRow][kLanes];
  std::memset(lanes, 0, columns * kCacheLine);
  for (int64_t row = 0; row < rows; row += kLanes) {
    const int64_t count = std::min(kLanes, rows - row);
    T* from = static_cast<T*>(const_cast<void*>(keys)) + row * columns;
    copy({lanes, kLanes, 1}, {from, 1, columns}, columns, count);
    RunNetwork(lanes, columns);
    copy({static_cast<T*>(out) + row * columns, columns, 1}, {lanes, 1, kLanes}, count, columns);
  }
}

SortLoops ChooseSortLoops(int key_size) {
  if (key_size == 4) return {Partition<uint32_t>, SortShortRows<uint32_t>};
  return {Partition<uint64_t>, SortShortRows<uint64_t>};
}

int64_t CountOnes(const uint8_t* mask, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t total = 0;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    ReadAhead(mask + i, lanes);
    total += hn::CountTrue(d, hn::Ne(hn::LoadU(d, mask + i), hn::Zero(d)));
  }
  for (; i < count; ++i) total += mask[i] != 0 ? 1 : 0;
  return total;
}

// For each byte, the positions of its set bits.
constexpr auto kSetBits = [] {
  std::array<std::array<int64_t, 8>, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (unsigned rest = byte, i = 0; rest != 0; rest &= rest - 1) {
      table[byte][i++] = std::countr_zero(rest);
    }
  }
  return table;
}();

int64_t ListOnes(int64_t* out, const uint8_t* mask, int64_t count, int64_t first) {
  constexpr int64_t kGroup = 64;
  const hn::CappedTag<uint8_t, kGroup> bytes;
  const hn::CappedTag<int64_t, 8> d;
  int64_t* next = out;
  int64_t i = 0;
  for (; i + kGroup <= count; i += kGroup) {
    ReadAhead(mask + i, kGroup);
    uint64_t bits = 0;
    for (size_t lane = 0; lane < kGroup; lane += hn::Lanes(bytes)) {
      uint64_t part = 0;
      hn::StoreMaskBits(bytes, hn::Ne(hn::LoadU(bytes, mask + i + lane), hn::Zero(bytes)),
                        reinterpret_cast<uint8_t*>(&part));
      bits |= part << lane;
    }
    // Both ways write more than they keep, which spares them a branch for each element.
    if (const int found = std::popcount(bits); found <= 4) {
      for (int j = 0; j < 4; ++j, bits &= bits - 1) next[j] = first + i + std::countr_zero(bits);
      next += found;
      continue;
    }
    for (int64_t at = first + i; at < first + i + kGroup; at += 8, bits >>= 8) {
      for (size_t lane = 0; lane < 8; lane += hn::Lanes(d)) {
        const auto offsets = hn::LoadU(d, &kSetBits[bits & 0xff][lane]);
        hn::StoreU(hn::Add(offsets, hn::Set(d, at)), d, next + lane);
      }
      next += std::popcount(bits & 0xff);
    }
  }
  for (; i < count; ++i) {
    if (mask[i] != 0) *next++ = first + i;
  }
  return next - out;
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseSortLoops);
HWY_EXPORT(CountOnes);
HWY_EXPORT(ListOnes);

SortLoops FindSortLoops(int key_size) { return HWY_DYNAMIC_DISPATCH(ChooseSortLoops)(key_size); }

int64_t CountTrue(const uint8_t* mask, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(CountOnes)(mask, count);
}

int64_t ListTrue(int64_t* out, const uint8_t* mask, int64_t count, int64_t first) {
  return HWY_DYNAMIC_DISPATCH(ListOnes)(out, mask, count, first);
}

}  // namespace tensord::kernels::cpu
#endif
