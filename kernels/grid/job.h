// Skeleton::kGrid: one op on a batch of items. Its kernel lists no operands, so that one program
// serves every op. Each operand is an int32 matrix or an int64 scalar.
#pragma once

#include "kernels/grid/item.h"

namespace tensord::kernels::grid {

// clang-format off
enum class Op : int {
  // Tables of candidates name these, so their numbers never change. Item i of the result follows
  // from item i of each operand, or from its only one.
  kNone = 0,
  kHMirror, kVMirror, kDMirror, kCMirror, kRot90, kRot180, kRot270, kHConcat, kVConcat, kUpscale,
  kDownscale, kCrop, kSubgrid, kHalf, kTrim, kCompress, kCanvas,
  kReplace, kSwitch, kCellwise, kFill, kUnderfill, kPaint, kCover, kMove,
  kObjects, kPartition, kFgPartition, kOfColor, kAsObject, kOccurrences,
  kColorFilter, kSizeFilter, kMerge, kArgMax, kArgMin, kNth,
  kShift, kNormalize, kRecolor, kDelta, kCombine, kIntersection, kDifference,
  kMostColor, kLeastColor, kColor, kSize, kShape, kUlCorner,
  kAdd, kSubtract, kMultiply, kDivide, kNegate, kEqual, kGreater, kLess, kBoth, kEither, kFlip,
  kBranch, kVec, kRow, kColumn,

  // `ends` is a column with the number of members in the sets up to and with each.
  kLargestMember = 256,  // (sets): the greatest area of a member's box.
  kMembers,              // (sets, ends): an item for each member.
  kOwners,               // (sets, ends): for each member, its set's position.
  kCollect,              // (sets, ends, a patch for each member): the union for each set.
  kTake,                 // (x, positions in it)
  kJoin,                 // (up to three batches): their items, one after the other.
  // (inputs, outputs, a row of steps for each candidate): bool [candidates, pairs].
  kScore,
  kScoreUntilMiss,       // The same, but the pairs after a miss count as missed too.
};
// clang-format on

inline constexpr int kMostOperands = 3;

// A step of a candidate is an Op and then, for each operand, a Kind and two numbers. In place of
// a kind there may be this, and then the first number is 0 for the input, or i + 1 for step i.
inline constexpr int kEarlierStep = 3;
inline constexpr int kStepWords = 1 + 3 * kMostOperands;
inline constexpr int kMostSteps = 256;

struct Source {
  // With a negative `words`, a number of the opposite Kind: a row in the high half, and a column.
  // Otherwise an address.
  Wide word;
  int rows;
  int words;

  PORTABLE const int* RowAt(int i) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): one word for both keeps a launch small.
    return reinterpret_cast<const int*>(word) + Wide{i} * words;
  }
  PORTABLE Item At(int i) const {
    if (words <= 0) {
      return NumberItem(static_cast<Kind>(-words), static_cast<int>(word >> 32),
                        static_cast<int>(word));
    }
    return ReadItem(RowAt(rows == 1 ? 0 : i), words);
  }
};

struct Job {
  Op op;
  // What can run side by side. A back end may divide a score's candidates into fewer.
  int tasks;
  // Of the result's rows, or for a score those of a row of sets that every step's result fits in.
  int words;
  int* output;
  Source sources[kMostOperands];

  PORTABLE bool Scores() const { return op >= Op::kScore; }
};

// The most that a task asks of Team::Scratch.
PORTABLE int ScratchWords(const Job& job) {
  int room = job.Scores() ? RoomOfRow(job.words) : 0;
  bool has_sets = job.Scores();
  for (int i = 0; i < kMostOperands; ++i) {
    const int words = job.sources[i].words;
    if (words <= 0 || (job.Scores() && i > 0)) continue;
    room = Greatest(room, RoomOfRow(words));
    has_sets = has_sets || KindOfRow(words) == kObjs;
  }
  return (has_sets ? 5 : 1) * room + 2 * kMaxSide;
}

// What a task of a score needs besides, for its steps' results.
PORTABLE Wide RegisterWords(const Job& job) {
  return job.Scores() ? Wide{job.sources[2].words / kStepWords} * job.words : 0;
}

}  // namespace tensord::kernels::grid
