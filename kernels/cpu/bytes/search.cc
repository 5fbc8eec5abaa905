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
        seek_zero_(FindSeek(Sought::kZero)),
        seek_(FindSeek(job_.takes_strings() ? Sought::kEither : Sought::kDifference)) {}

  int64_t operator()(const bytes::Range& range, std::byte* result) const {
    if (!job_.compares()) {
      const int64_t length = MeasureString(0, range.offsets[0], 0);
      std::memcpy(result, &length, sizeof(length));
      return length;
    }
    const int64_t reach = job_.Reach(range);
    const std::byte* a = ranges_.At(0, range.offsets[0]);
    const std::byte* b = ranges_.At(1, range.offsets[1]);
    const int64_t position = Seek(seek_, a, b, reach);
    const int32_t difference =
        position < reach ? std::to_integer<int>(a[position]) - std::to_integer<int>(b[position])
                         : 0;
    std::memcpy(result, &difference, sizeof(difference));
    int64_t passed = position;
    for (int side = 0; job_.takes_strings() && side < 2; ++side) {
      const int64_t offset = range.offsets[side];
      const int64_t size = job_.sizes[side];
      const bool surely_ends = offset < size && *ranges_.At(side, size - 1) == std::byte{0};
      if (!surely_ends) passed += MeasureString(side, offset, position);
    }
    return passed;
  }

 private:
  // Past a first chunk, threads claim the next ones in order, so none reads far beyond the answer.
  int64_t Seek(SeekLoop seek, const std::byte* a, const std::byte* b, int64_t count) const {
    const int64_t early = seek(a, b, std::min(count, kTaskBytes));
    if (early < kTaskBytes || count == kTaskBytes) return early;
    std::atomic<int64_t> next = kTaskBytes;
    std::atomic<int64_t> best = count;
    ranges_.crew.ForEach(ranges_.crew.size(), [&](int64_t /*thread*/) {
      for (int64_t at; (at = next.fetch_add(kTaskBytes)) < best && ranges_.crew.ShouldGoOn();) {
        const int64_t length = std::min(kTaskBytes, count - at);
        const int64_t found = at + seek(a + at, b + at, length);
        if (found == at + length) continue;
        for (int64_t old = best; found < old && !best.compare_exchange_weak(old, found);) {
        }
      }
    });
    return best;
  }

  // How many bytes follow its first `known`, of which none is a zero.
  int64_t MeasureString(int side, int64_t offset, int64_t known) const {
    const int64_t rest = job_.sizes[side] - offset - known;
    const std::byte* from = ranges_.At(side, offset + known);
    const int64_t length = Seek(seek_zero_, from, from, rest);
    if (length == rest) {
      ranges_.Fail(bytes::Fault{bytes::Flaw::kUnterminated, side, {offset, 0}}.Report());
    }
    return length;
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
