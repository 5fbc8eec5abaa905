#include "kernels/cpu/loops/bytes.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels/cpu/cache.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/bytes.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <Sought kSought, typename D>
HWY_INLINE auto Stops(D d, const uint8_t* a, const uint8_t* b, int64_t at) {
  const auto own = hn::LoadU(d, a + at);
  if constexpr (kSought == Sought::kZero) {
    return hn::Eq(own, hn::Zero(d));
  } else if constexpr (kSought == Sought::kDifference) {
    return hn::Ne(own, hn::LoadU(d, b + at));
  } else {
    return hn::Or(hn::Eq(own, hn::Zero(d)), hn::Ne(own, hn::LoadU(d, b + at)));
  }
}

template <Sought kSought>
int64_t Seek(const std::byte* first, const std::byte* second, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* a = reinterpret_cast<const uint8_t*>(first);
  const auto* b = reinterpret_cast<const uint8_t*>(second);
  int64_t at = 0;
  // Most strings end in their first vector.
  if (count >= 5 * lanes && hn::AllFalse(d, Stops<kSought>(d, a, b, 0))) {
    at = lanes - static_cast<int64_t>(reinterpret_cast<uintptr_t>(a) % lanes);
    for (; at + 4 * lanes <= count; at += 4 * lanes) {
      ReadAhead(a + at, 4 * lanes);
      if (kSought != Sought::kZero) ReadAhead(b + at, 4 * lanes);
      auto any = Stops<kSought>(d, a, b, at);
      for (int i = 1; i < 4; ++i) any = hn::Or(any, Stops<kSought>(d, a, b, at + i * lanes));
      if (!hn::AllFalse(d, any)) break;
    }
  }
  for (; at + lanes <= count; at += lanes) {
    const intptr_t lane = hn::FindFirstTrue(d, Stops<kSought>(d, a, b, at));
    if (lane >= 0) return at + lane;
  }
  for (; at < count; ++at) {
    if (kSought != Sought::kDifference && a[at] == 0) break;
    if (kSought != Sought::kZero && a[at] != b[at]) break;
  }
  return at;
}

SeekLoop ChooseSeek(Sought sought) {
  if (sought == Sought::kZero) return Seek<Sought::kZero>;
  return sought == Sought::kDifference ? Seek<Sought::kDifference> : Seek<Sought::kEither>;
}

void StreamValue(uint8_t* to, uint8_t value, int64_t bytes) {
  const hn::CappedTag<uint8_t, kCacheLine> d;
  const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  const int64_t tail = bytes - (bytes - head) % kCacheLine;
  std::memset(to, value, head);
  for (int64_t at = head; at < tail; at += hn::Lanes(d)) hn::Stream(hn::Set(d, value), d, to + at);
  std::memset(to + tail, value, bytes - tail);
}

// A block of narrow terms adds up in 32 bits, of which a vector holds twice as many.
template <typename T>
uint64_t Total(const std::byte* x, int64_t count) {
  using Partial = std::conditional_t<sizeof(T) <= 2, int32_t, uint64_t>;
  constexpr int64_t kBlock = 1024 / sizeof(T);
  uint64_t total = 0;
  for (int64_t at = 0; at < count; at += kBlock) {
    const int64_t length = std::min(kBlock, count - at);
    ReadAhead(x + at * sizeof(T), length * int64_t{sizeof(T)});
    Partial partial = 0;
    for (int64_t i = at; i < at + length; ++i) {
      T term;
      std::memcpy(&term, x + i * sizeof(T), sizeof(T));
      partial += term;
    }
    total += partial;
  }
  return total;
}

TotalLoop ChooseTotal(ir::DType dtype) {
  return ir::DispatchSize(SizeOf(dtype), [&]<typename T>(T) -> TotalLoop {
    return IsSigned(dtype) ? Total<std::make_signed_t<T>> : Total<T>;
  });
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseSeek);
HWY_EXPORT(StreamValue);
HWY_EXPORT(ChooseTotal);

SeekLoop FindSeek(Sought sought) { return HWY_DYNAMIC_DISPATCH(ChooseSeek)(sought); }

void StreamFill(std::byte* to, std::byte value, int64_t bytes) {
  HWY_DYNAMIC_DISPATCH(StreamValue)
  (reinterpret_cast<uint8_t*>(to), static_cast<uint8_t>(value), bytes);
}

TotalLoop FindTotal(ir::DType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseTotal)(dtype); }

}  // namespace tensord::kernels::cpu
#endif
