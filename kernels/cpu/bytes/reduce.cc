// A long range is cut into chunks by its length alone, and those merge in order.
#include <algorithm>
#include <cstring>

#include "kernels/cpu/bytes/ranges.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/bytes.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/ir/bytes.h"

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kMostChunks = 256;
constexpr int64_t kTileTerms = 512;

class RangeReducer {
 public:
  explicit RangeReducer(const Ranges& ranges)
      : ranges_(ranges),
        term_(static_cast<ir::DType>(ranges.job.term)),
        total_(ranges.job.form() == bytes::Form::kSum && IsInteger(term_) ? FindTotal(term_)
                                                                          : nullptr),
        widen_(IsHalf(term_) ? FindCast(term_, ir::DType::kFloat32) : nullptr),
        reducer_(FindReducer(ir::ReductionOf(ranges.job.form()), result())) {}

  ir::DType result() const { return ir::ReducedDType(ir::ReductionOf(ranges_.job.form()), term_); }

  int64_t operator()(const bytes::Range& range, std::byte* result) const {
    const std::byte* x = ranges_.At(0, range.offsets[0]);
    const int64_t size = SizeOf(term_);
    const int64_t chunk = std::max(kTaskBytes / size, CeilDiv(range.count, kMostChunks));
    Partial whole = Fold(x, std::min<int64_t>(range.count, chunk));
    if (const int64_t rest = range.count - chunk; rest > 0) {
      Partial later[kMostChunks] = {};
      ranges_.crew.ForEachPart(rest, chunk, [&](Range part) {
        later[part.first / chunk] = Fold(x + (chunk + part.first) * size, part.count);
      });
      for (Partial& partial : std::span(later, CeilDiv(rest, chunk))) {
        reducer_.merge(whole.arrays(), partial.arrays(), 1);
      }
    }
    reducer_.finish(result, whole.arrays(), 1);
    return range.count * size;
  }

 private:
  struct Partial {
    Partials arrays() { return {&value, &extra}; }

    uint64_t value;
    uint64_t extra;
  };

  Partial Fold(const std::byte* x, int64_t count) const {
    if (total_ != nullptr) return {total_(x, count), 0};
    const int64_t size = SizeOf(term_);
    Partial partial = {};
    reducer_.start(partial.arrays(), 1);
    if (widen_ == nullptr && reinterpret_cast<uintptr_t>(x) % size == 0) {
      reducer_.fold(partial.arrays(), x, 1, count, 0);
      return partial;
    }
    alignas(kCacheLine) std::byte aligned[kTileTerms * sizeof(uint64_t)];
    alignas(kCacheLine) float widened[kTileTerms];
    void* const tile = aligned;
    for (int64_t at = 0; at < count; at += kTileTerms) {
      const int64_t length = std::min(kTileTerms, count - at);
      std::memcpy(tile, x + at * size, length * size);
      Prefetch(x + (at + 2 * kTileTerms) * size, length * size);
      if (widen_ != nullptr) widen_(widened, &tile, length);
      reducer_.fold(partial.arrays(), widen_ != nullptr ? widened : tile, 1, length, 0);
    }
    return partial;
  }

  const Ranges& ranges_;
  const ir::DType term_;
  // Each is null unless the terms need it.
  const TotalLoop total_;
  const Loop widen_;
  const Reducer reducer_;
};

}  // namespace

void ReduceRanges(const Ranges& ranges) {
  const RangeReducer reducer(ranges);
  ranges.ReadEach(reducer, SizeOf(reducer.result()));
}

}  // namespace tensord::kernels::cpu
