// Each task owns a stripe of the output. It brings in the old bytes, unless they are there, and
// writes the ranges' parts in order, so the last range wins whatever the threads do.
#include <algorithm>
#include <cstring>
#include <ranges>

#include "kernels/bytes/shift.h"
#include "kernels/cpu/bytes/ranges.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/loops/bytes.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {
namespace {

using bytes::Form;

constexpr int64_t kStripeBytes = 4 * kTaskBytes;
// Of a bytes::Shift.
constexpr int64_t kSavers = 16;
constexpr int64_t kWidestStrip = 32 << 10;
// A shorter piece has too few whole cache lines to gain from streaming.
constexpr int64_t kShortestStream = 4 << 10;

void CopyBytes(std::byte* to, const std::byte* from, int64_t bytes, bool may_stream) {
  if (may_stream && bytes >= kShortestStream) return StreamCopy(to, from, bytes);
  std::memcpy(to, from, bytes);
}

std::byte FillValue(const Ranges& ranges, int64_t index) {
  const ir::Strides* strides = ranges.args.operands[bytes::kSecond].strides;
  return *ranges.At(1, strides == nullptr || strides->empty() ? 0 : index);
}

// What lies in the stripe of the range with this index.
void WritePart(const Ranges& ranges, int64_t index, Range stripe, bool may_stream) {
  const bytes::Job& job = ranges.job;
  const auto [offsets, count] = ranges[index];
  const int64_t first = std::max<int64_t>(offsets[0], stripe.first);
  const int64_t bytes = std::min<int64_t>(offsets[0] + count, stripe.end()) - first;
  if (bytes <= 0) return;
  std::byte* const to = ranges.output() + first;
  if (job.form() != Form::kFill) {
    const int side = job.form() == Form::kMove ? 0 : 1;
    return CopyBytes(to, ranges.At(side, offsets[1] + first - offsets[0]), bytes, may_stream);
  }
  const std::byte value = FillValue(ranges, index);
  if (may_stream && bytes >= kShortestStream) return StreamFill(to, value, bytes);
  std::fill_n(to, bytes, value);
}

// Copies the stripe from the first buffer, but for what is sure to be overwritten.
void KeepOld(const Ranges& ranges, const bytes::Survey& survey, Range stripe) {
  const bool streams = ranges.job.sizes[0] >= kStreamingBytes;
  const auto keep = [&](int64_t begin, int64_t end) {
    if (begin >= end) return;
    CopyBytes(ranges.output() + begin, ranges.At(0, begin), end - begin, streams);
  };
  if (survey.is_gapless()) {
    keep(stripe.first, std::min<int64_t>(survey.begin, stripe.end()));
    keep(std::max<int64_t>(survey.end, stripe.first), stripe.end());
  } else {
    keep(stripe.first, stripe.end());
  }
  if (streams) FinishStreaming();
}

void WriteStripe(const Ranges& ranges, const bytes::Survey& survey, Range stripe) {
  const int64_t count = ranges.job.ranges;
  const bool in_order = survey.shuffled == 0;
  const bool streams = in_order && survey.total >= kStreamingBytes;
  const auto ends_before = [&](int64_t index) {
    return in_order && ranges[index].offsets[0] + ranges[index].count <= stripe.first;
  };
  const auto all = std::views::iota(int64_t{0}, count);
  for (int64_t index = std::ranges::partition_point(all, ends_before) - all.begin(); index < count;
       ++index) {
    if (in_order && ranges[index].offsets[0] >= stripe.end()) break;
    WritePart(ranges, index, stripe, streams);
  }
  if (streams) FinishStreaming();
}

void MoveOverlapping(const Ranges& ranges, const bytes::Range& range) {
  const int64_t length = range.count;
  std::byte* const to = ranges.output() + range.offsets[0];
  const std::byte* const from = ranges.output() + range.offsets[1];
  if (to == from) return;
  if (length <= 2 * kStripeBytes) {
    std::memmove(to, from, length);
    return;
  }
  const bytes::Shift shift(length, from - to, kSavers, kWidestStrip);
  const auto saved = [&](int64_t task) { return Data(*ranges.args.scratch) + task * kWidestStrip; };
  for (int64_t task = 0; task < std::min<int64_t>(shift.tasks(), kSavers); ++task) {
    const auto [first, count] = shift.Saved(task);
    std::memcpy(saved(task), from + first, count);
  }
  ranges.crew.ForEach(shift.tasks(), [&](int64_t task) {
    shift.ForEachPiece(task, [&](bytes::Piece piece) {
      std::memmove(to + piece.first, from + piece.first, piece.count);
    });
    const auto [first, count] = shift.Saved(task);
    if (count > 0) std::memcpy(to + first, saved(task), count);
  });
}

}  // namespace

void WriteRanges(const Ranges& ranges) {
  const bytes::Job& job = ranges.job;
  auto survey = bytes::Survey::Start();
  for (int64_t index = 0; index < job.ranges; ++index) {
    const int64_t next = index + 1 < job.ranges ? ranges[index + 1].offsets[0] : job.sizes[0];
    survey.Absorb(job, ranges[index], next);
  }
  if (const bytes::Word report = survey.Verdict(job)) {
    ranges.Fail(report);
    survey = bytes::Survey::Start();
  }
  const bool in_place = ranges.output() == ranges.At(0, 0);
  const int64_t written = in_place ? survey.total : job.sizes[0];
  if (written == 0) return;
  if (in_place && job.form() == Form::kMove) {
    const bytes::Range range = ranges[0];
    const bool overlaps = std::abs(range.offsets[0] - range.offsets[1]) < range.count;
    if (overlaps) return MoveOverlapping(ranges, range);
  }
  const Range whole =
      in_place ? Range{survey.begin, survey.end - survey.begin} : Range{0, job.sizes[0]};
  int64_t tasks = CeilDiv(written, kStripeBytes);
  // Every task must then look at all the ranges.
  if (survey.shuffled != 0) tasks = std::min<int64_t>(tasks, ranges.crew.size());
  ranges.crew.ForEachPart(whole.count, CeilDiv(whole.count, tasks), [&](Range stripe) {
    stripe.first += whole.first;
    if (!in_place) KeepOld(ranges, survey, stripe);
    if (survey.total > 0) WriteStripe(ranges, survey, stripe);
  });
}

int64_t WriteScratchBytes(const bytes::Job& job) {
  const bool may_shift = job.form() == Form::kMove && job.sizes[0] > 2 * kStripeBytes;
  return may_shift ? kSavers * kWidestStrip : 0;
}

}  // namespace tensord::kernels::cpu
