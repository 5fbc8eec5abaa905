#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernels/cpu/bytes/ranges.h"
#include "kernels/cpu/loops/bytes.h"

namespace tensord::kernels::cpu {
namespace {

class Searcher {
 public:
  explicit Searcher(const Ranges& ranges)
      : ranges_(ranges),
        job_(ranges.job),
        seek_zero_(FindSeek(Sought::kZero, static_cast<int>(job_.width))),
        seek_(job_.sides() == 1
                  ? seek_zero_
                  : FindSeek(job_.stops_at_zero() ? Sought::kEither : Sought::kDifference,
                             static_cast<int>(job_.width))) {}

  int64_t operator()(const bytes::Range& range, std::byte* result) const {
    const std::byte* a = ranges_.At(0, range.offsets[0]);
    const std::byte* b = job_.sides() == 2 ? ranges_.At(1, range.offsets[1]) : a;
    const int64_t reach = job_.Reach(range);
    const int64_t position = Seek(seek_, a, b, reach);
    int64_t passed = position;
    for (int side = 0; job_.takes_strings() && side < job_.sides(); ++side) {
      passed += CheckTerminator(side, range.offsets[side], position);
    }
    if (job_.compares()) {
      const int32_t difference =
          position < reach ? std::to_integer<int>(a[position]) - std::to_integer<int>(b[position])
                           : 0;
      std::memcpy(result, &difference, sizeof(difference));
    } else {
      std::memcpy(result, &position, sizeof(position));
    }
    return passed * job_.width;
  }

 private:
  // Past a first chunk, threads claim the next ones in order, so none reads far beyond the answer.
  int64_t Seek(SeekLoop seek, const std::byte* a, const std::byte* b, int64_t count) const {
    const int64_t chunk = kTaskBytes / job_.width;
    const int64_t early = seek(a, b, std::min(count, chunk));
    if (early < chunk || count == chunk) return early;
    std::atomic<int64_t> next = chunk;
    std::atomic<int64_t> best = count;
    ranges_.crew.ForEach(ranges_.crew.size(), [&](int64_t /*thread*/) {
      for (int64_t at; (at = next.fetch_add(chunk)) < best && ranges_.crew.ShouldGoOn();) {
        const int64_t length = std::min(chunk, count - at);
        const int64_t found = at + seek(a + at * job_.width, b + at * job_.width, length);
        if (found == at + length) continue;
        for (int64_t old = best; found < old && !best.compare_exchange_weak(old, found);) {
        }
      }
    });
    return best;
  }

  // Of a string that has no zero in its first `known` elements. Says how many more it passed.
  int64_t CheckTerminator(int side, int64_t offset, int64_t known) const {
    const int64_t rest = job_.sizes[side] - offset - known;
    const std::byte* last = ranges_.At(side, job_.sizes[side] - 1);
    if (rest > 0 && job_.compares() && *last == std::byte{0}) return 0;
    const std::byte* from = ranges_.At(side, offset + known);
    const int64_t passed = rest > 0 && !job_.compares() ? 0 : Seek(seek_zero_, from, from, rest);
    if (passed == rest) {
      ranges_.Fail(bytes::Fault{bytes::Flaw::kUnterminated, side, {offset, 0}}.Report());
    }
    return passed;
  }

  const Ranges& ranges_;
  const bytes::Job& job_;
  const SeekLoop seek_zero_;
  const SeekLoop seek_;
};

}  // namespace

void SearchRanges(const Ranges& ranges) {
  ranges.ReadEach(Searcher(ranges), ranges.job.compares() ? sizeof(int32_t) : sizeof(int64_t));
}

}  // namespace tensord::kernels::cpu
