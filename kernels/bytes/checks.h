// What can be wrong with a range, and how an error slot's one word says so.
#pragma once

#include "kernels/bytes/job.h"

namespace tensord::kernels::bytes {

using Word = unsigned long long;

// Each has two numbers.
enum class Flaw : unsigned char {
  kNone,
  kExcess,        // The bytes that all the ranges write, and 0.
  kUnterminated,  // The offset, and 0.
  kEmpty,         // The same.
  kOverlap,       // The distance between the two sides, and the count.
  kOutside,       // The offset and the count.
};

// A report has the flaw and the side in its top bits, and then which numbers it holds: both, each
// in half of the rest, or else the one of greater magnitude.
enum Held : unsigned char { kBoth, kFirstAlone, kSecondAlone };
inline constexpr int kNumberBits = 58;
inline constexpr Int kGreatestNumber = (Int{1} << (kNumberBits - 1)) - 1;

struct Fault {
  PORTABLE explicit operator bool() const { return flaw != Flaw::kNone; }

  // 0 for none. Of several the greatest wins, so the error repeats from run to run.
  PORTABLE Word Report() const {
    if (flaw == Flaw::kNone) return 0;
    const Word head = (Word(flaw) << 3 | Word(side) << 2) << kNumberBits;
    const Int sizes[] = {numbers[0] < 0 ? ~numbers[0] : numbers[0],
                         numbers[1] < 0 ? ~numbers[1] : numbers[1]};
    constexpr int kHalf = kNumberBits / 2;
    if ((sizes[0] | sizes[1]) >> (kHalf - 1) == 0) {
      return head | Low(numbers[0], kHalf) << kHalf | Low(numbers[1], kHalf);
    }
    const bool second = sizes[1] > sizes[0];
    Int number = second ? numbers[1] : numbers[0];
    if (number > kGreatestNumber) number = kGreatestNumber;
    if (number < -kGreatestNumber) number = -kGreatestNumber;
    return head | Word(second ? kSecondAlone : kFirstAlone) << kNumberBits |
           Low(number, kNumberBits);
  }

  static PORTABLE Word Low(Int number, int bits) { return Word(number) & ((Word{1} << bits) - 1); }

  Flaw flaw = Flaw::kNone;
  int side = 0;
  Int numbers[2] = {};
};

// No sum is formed, so none can wrap.
PORTABLE bool Fits(Int offset, Int count, Int span, Int size) {
  return offset >= 0 && offset <= size && count >= 0 && count <= size &&
         count * span <= size - offset;
}

// All that can be told without reading the buffers.
PORTABLE Fault Check(const Job& job, const Range& range) {
  const auto [first, second] = range.offsets;
  const Int count = range.count;
  if (!Fits(first, count, job.span, job.sizes[0])) return {Flaw::kOutside, 0, {first, count}};
  if (job.sides() == 2 && !Fits(second, count, 1, job.sizes[1])) {
    return {Flaw::kOutside, 1, {second, count}};
  }
  if (job.form() > Form::kSum && count == 0) return {Flaw::kEmpty, 0, {first, 0}};
  if (job.forbids_overlap == 0) return {};
  const Int distance = first < second ? second - first : first - second;
  return distance < count ? Fault{Flaw::kOverlap, 0, {distance, count}} : Fault{};
}

// A write in place cannot be cancelled, so its ranges may not cover a buffer over and over.
PORTABLE Int MostWritten(const Job& job) { return 16 * job.sizes[0] + (Int{1} << 24); }

// What a writer learns of its ranges before it starts. They may come in any order.
struct Survey {
  static PORTABLE Survey Start() { return {0, kGreatestNumber, 0, 0, 0}; }

  // `next` is the first offset of the range that follows; for the last, the buffer's size.
  PORTABLE void Absorb(const Job& job, const Range& range, Int next) {
    if (const Fault fault = Check(job, range)) return Merge({fault.Report(), begin, end, 0, 0});
    const Int first = range.offsets[0];
    const Int last = first + range.count;
    const bool empty = range.count == 0;
    Merge({0, empty ? begin : first, empty ? end : last, range.count, next < last ? 1 : 0});
  }

  PORTABLE void Merge(const Survey& other) {
    if (other.report > report) report = other.report;
    if (other.begin < begin) begin = other.begin;
    if (other.end > end) end = other.end;
    total = total + other.total < kGreatestNumber ? total + other.total : kGreatestNumber;
    shuffled |= other.shuffled;
  }

  // Whether the ranges write all from `begin` to `end`.
  PORTABLE bool is_gapless() const { return shuffled == 0 && total == end - begin; }

  PORTABLE Word Verdict(const Job& job) const {
    if (report != 0 || total <= MostWritten(job)) return report;
    return Fault{Flaw::kExcess, 0, {total, 0}}.Report();
  }

  Word report;
  // All that is written lies between these.
  Int begin;
  Int end;
  Int total;
  // Some range starts before the end of the one before it.
  Int shuffled;
};

}  // namespace tensord::kernels::bytes
