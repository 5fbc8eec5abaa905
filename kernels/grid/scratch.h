// What each op asks of Team::Scratch. A GPU has little memory near a team, so it needs a closer
// bound than a job's ScratchWords.
#pragma once

#include "kernels/grid/job.h"

namespace tensord::kernels::grid {

// For a first operand of so many cells, and sets of at most so many members.
PORTABLE int ScratchWordsOfOp(Op op, int area, int members) {
  const int plane = (area + 3) / 4;
  // clang-format off
  switch (op) {
    case Op::kCompress: return 2 * Least(area + 1, 2 * kMaxSide);
    case Op::kObjects: return area;
    case Op::kOfColor: case Op::kOccurrences: case Op::kDelta: return plane;
    case Op::kColorFilter: case Op::kSizeFilter: return members;
    case Op::kArgMax: case Op::kArgMin: case Op::kNth: return Greatest(plane, 3 * members);
    case Op::kLargestMember: case Op::kMembers: return 4 * members;
    case Op::kIntersection: case Op::kDifference: return Greatest(plane, 5 * members);
    default: return 0;
  }
  // clang-format on
}

// How many of its first operands the op surveys.
PORTABLE int SurveyedOperands(Op op) {
  return op == Op::kIntersection || op == Op::kDifference ? 2 : 1;
}

}  // namespace tensord::kernels::grid
