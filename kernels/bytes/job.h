// Skeleton::kBytes: work on ranges of dense uint8 buffers, whose offsets and lengths are operands.
// A kernel checks every range before it touches any, so one that fails has written nothing.
//
// The host's compiler and NVRTC both take this directory, so it includes nothing from outside.
#pragma once

#ifndef PORTABLE
#define PORTABLE inline
#endif

namespace tensord::kernels::bytes {

using Int = long long;

enum class Form : unsigned char {
  // These give the first buffer, changed, and the output may be its memory. Where ranges meet, the
  // last wins.
  kFill,  // With the second operand, which has a value for each range.
  kCopy,  // From the second buffer.
  kMove,  // One range, from the second offset in the first buffer itself.

  // The int64 number of bytes before a zero. A string has no count, and must end inside its buffer.
  kStringLength,
  // The int32 difference of the first unequal bytes, or 0.
  kCompare,
  kStringCompare,

  // Of terms that need not be aligned. 16-bit floats give float32, and sums of integers 64 bits.
  kSum,
  kMin,
  kMax,
};

// Those that a form has no use for are scalars. An offset, a count or a value has either no axes,
// or one with an element for each range. An error slot follows, unless nothing can fail.
enum Operand : unsigned char { kFirst, kSecond, kFirstOffset, kSecondOffset, kCount, kOperands };

// In bytes, but a reduction counts its terms.
struct Range {
  Int offsets[2];
  Int count;
};

// The launch's parameters.
struct Job {
  PORTABLE Form form() const { return static_cast<Form>(form_code); }
  PORTABLE bool writes() const { return form() <= Form::kMove; }
  PORTABLE bool reduces() const { return form() >= Form::kSum; }
  PORTABLE bool compares() const {
    return form() == Form::kCompare || form() == Form::kStringCompare;
  }
  PORTABLE bool takes_strings() const {
    return form() == Form::kStringLength || form() == Form::kStringCompare;
  }
  PORTABLE int sides() const {
    return form() == Form::kFill || form() == Form::kStringLength || reduces() ? 1 : 2;
  }
  // How far a search may go, for a range that has passed its check.
  PORTABLE Int Reach(const Range& range) const {
    if (!takes_strings()) return range.count;
    const Int first = sizes[0] - range.offsets[0];
    const Int second = sizes[1] - range.offsets[1];
    return sides() == 2 && second < first ? second : first;
  }

  Int form_code;
  Int ranges;
  // Of the buffers.
  Int sizes[2];
  // A reduction's ir::DType, and the bytes that each unit of a count takes.
  Int term;
  Int span;
  // The two sides of a range are in one tensor, and must not overlap.
  Int forbids_overlap;
};

}  // namespace tensord::kernels::bytes
