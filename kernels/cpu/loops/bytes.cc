#include "kernels/cpu/loops/bytes.h"

#include <algorithm>
#include <bit>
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

template <Sought kSought, typename D, typename T>
HWY_INLINE auto Stops(D d, const T* a, const T* b, int64_t at) {
  const auto own = hn::LoadU(d, a + at);
  if constexpr (kSought == Sought::kZero) {
    return hn::Eq(own, hn::Zero(d));
  } else if constexpr (kSought == Sought::kDifference) {
    return hn::Ne(own, hn::LoadU(d, b + at));
  } else {
    return hn::Or(hn::Eq(own, hn::Zero(d)), hn::Ne(own, hn::LoadU(d, b + at)));
  }
}

template <Sought kSought, typename T>
int64_t Seek(const std::byte* first, const std::byte* second, int64_t count) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* a = reinterpret_cast<const T*>(first);
  const auto* b = reinterpret_cast<const T*>(second);
  int64_t at = 0;
  // Most strings end in their first vector.
  if (count >= 5 * lanes && hn::AllFalse(d, Stops<kSought>(d, a, b, 0))) {
    at = lanes - static_cast<int64_t>(reinterpret_cast<uintptr_t>(a) / sizeof(T) % lanes);
    for (; at + 4 * lanes <= count; at += 4 * lanes) {
      ReadAhead(a + at, 4 * lanes * sizeof(T));
      if (kSought != Sought::kZero) ReadAhead(b + at, 4 * lanes * sizeof(T));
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

SeekLoop ChooseSeek(Sought sought, int element_size) {
  return ir::DispatchSize(element_size, [&]<typename T>(T) -> SeekLoop {
    if (sought == Sought::kZero) return Seek<Sought::kZero, T>;
    return sought == Sought::kDifference ? Seek<Sought::kDifference, T> : Seek<Sought::kEither, T>;
  });
}

void RepeatPattern(std::byte* to, uint64_t pattern, int64_t bytes, bool streams) {
  const auto phase = [&](int64_t at) { return std::rotr(pattern, static_cast<int>(at % 8 * 8)); };
  const hn::CappedTag<uint64_t, kCacheLine / 8> d;
  const auto step = static_cast<int64_t>(8 * hn::Lanes(d));
  const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kCacheLine);
  const int64_t tail = bytes - (bytes - head) % kCacheLine;
  const auto words = hn::Set(d, phase(head));
  for (int64_t at = 0; at < head; ++at) to[at] = static_cast<std::byte>(phase(at));
  for (int64_t at = head; at < tail; at += step) {
    if (streams) {
      hn::Stream(words, d, reinterpret_cast<uint64_t*>(to + at));
    } else {
      hn::Store(words, d, reinterpret_cast<uint64_t*>(to + at));
    }
  }
  for (int64_t at = tail; at < bytes; ++at) to[at] = static_cast<std::byte>(phase(at));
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
HWY_EXPORT(RepeatPattern);
HWY_EXPORT(ChooseTotal);

SeekLoop FindSeek(Sought sought, int element_size) {
  return HWY_DYNAMIC_DISPATCH(ChooseSeek)(sought, element_size);
}

void FillBytes(std::byte* to, uint64_t pattern, int64_t bytes, bool streams) {
  HWY_DYNAMIC_DISPATCH(RepeatPattern)(to, pattern, bytes, streams);
}

TotalLoop FindTotal(ir::DType dtype) { return HWY_DYNAMIC_DISPATCH(ChooseTotal)(dtype); }

}  // namespace tensord::kernels::cpu
#endif
