// From an op's number to its function.
#pragma once

#include "kernels/grid/extraction.h"
#include "kernels/grid/geometry.h"
#include "kernels/grid/job.h"
#include "kernels/grid/numbers.h"
#include "kernels/grid/patches.h"

namespace tensord::kernels::grid {

// Calls a function if its parameters accept the arguments.
template <typename Team>
struct Caller {
  template <typename A>
  PORTABLE void operator()(void (*function)(Team&, Result&, A)) const {
    if (A::Accepts(a)) function(team, out, {a});
  }
  template <typename A, typename B>
  PORTABLE void operator()(void (*function)(Team&, Result&, A, B)) const {
    if (A::Accepts(a) && B::Accepts(b)) function(team, out, {a}, {b});
  }
  template <typename A, typename B, typename C>
  PORTABLE void operator()(void (*function)(Team&, Result&, A, B, C)) const {
    if (A::Accepts(a) && B::Accepts(b) && C::Accepts(c)) function(team, out, {a}, {b}, {c});
  }

  Team& team;
  Result& out;
  const Item& a;
  const Item& b;
  const Item& c;
};

// Overloadable.
template <typename Team>
PORTABLE_CALL void Apply(Team& team, Op op, Result& out, const Item& a, const Item& b,
                         const Item& c) {
  const Caller<Team> call = {team, out, a, b, c};
  // clang-format off
  switch (op) {
    case Op::kHMirror: return call(Reorient<Team, Figure, true, false, false>);
    case Op::kVMirror: return call(Reorient<Team, Figure, false, true, false>);
    case Op::kDMirror: return call(Reorient<Team, Figure, false, false, true>);
    case Op::kCMirror: return call(Reorient<Team, Figure, true, true, true>);
    case Op::kRot90: return call(Reorient<Team, Grid, true, false, true>);
    case Op::kRot180: return call(Reorient<Team, Grid, true, true, false>);
    case Op::kRot270: return call(Reorient<Team, Grid, false, true, true>);
    case Op::kHConcat: return call(HConcat<Team>);
    case Op::kVConcat: return call(VConcat<Team>);
    case Op::kUpscale: return call(Upscale<Team>);
    case Op::kDownscale: return call(Downscale<Team>);
    case Op::kCrop: return call(Crop<Team>);
    case Op::kSubgrid: return call(Subgrid<Team>);
    case Op::kHalf: return call(Half<Team>);
    case Op::kTrim: return call(Trim<Team>);
    case Op::kCompress: return call(Compress<Team>);
    case Op::kCanvas: return call(Canvas<Team>);
    case Op::kReplace: return call(Replace<Team>);
    case Op::kSwitch: return call(Switch<Team>);
    case Op::kCellwise: return call(Cellwise<Team>);
    case Op::kFill: return call(Fill<Team>);
    case Op::kUnderfill: return call(Underfill<Team>);
    case Op::kPaint: return call(PaintObj<Team>);
    case Op::kCover: return call(Cover<Team>);
    case Op::kMove: return call(Move<Team>);
    case Op::kObjects: return call(Objects<Team>);
    case Op::kPartition: return call(Partition<Team, true>);
    case Op::kFgPartition: return call(Partition<Team, false>);
    case Op::kOfColor: return call(OfColor<Team>);
    case Op::kAsObject: return call(AsObject<Team>);
    case Op::kOccurrences: return call(Occurrences<Team>);
    case Op::kColorFilter: return call(Filter<Team, Key::kColor, Paint>);
    case Op::kSizeFilter: return call(Filter<Team, Key::kSize, Int>);
    case Op::kMerge: return call(Merge<Team>);
    case Op::kArgMax: return call(ExtremeMember<Team, true>);
    case Op::kArgMin: return call(ExtremeMember<Team, false>);
    case Op::kNth: return call(Nth<Team>);
    case Op::kShift: return call(Shift<Team>);
    case Op::kNormalize: return call(Normalize<Team>);
    case Op::kRecolor: return call(Recolor<Team>);
    case Op::kDelta: return call(Delta<Team>);
    case Op::kCombine: return call(Combine<Team>);
    case Op::kIntersection: return call(Compare<Team, true>);
    case Op::kDifference: return call(Compare<Team, false>);
    case Op::kMostColor: return call(FrequentColor<Team, true>);
    case Op::kLeastColor: return call(FrequentColor<Team, false>);
    case Op::kColor: return call(ColorOf<Team>);
    case Op::kSize: return call(Size<Team>);
    case Op::kShape: return call(Shape<Team>);
    case Op::kUlCorner: return call(UpperLeft<Team>);
    case Op::kAdd: return call(Calculate<Team, Arithmetic::kAdd>);
    case Op::kSubtract: return call(Calculate<Team, Arithmetic::kSubtract>);
    case Op::kMultiply: return call(Calculate<Team, Arithmetic::kMultiply>);
    case Op::kDivide: return call(Calculate<Team, Arithmetic::kDivide>);
    case Op::kNegate: return call(Negate<Team>);
    case Op::kEqual: return call(Equal<Team>);
    case Op::kGreater: return call(Relate<Team, Relation::kGreater>);
    case Op::kLess: return call(Relate<Team, Relation::kLess>);
    case Op::kBoth: return call(Relate<Team, Relation::kBoth>);
    case Op::kEither: return call(Relate<Team, Relation::kEither>);
    case Op::kFlip: return call(Flip<Team>);
    case Op::kBranch: return call(Branch<Team>);
    case Op::kVec: return call(MakeVec<Team>);
    case Op::kRow: return call(PartOfVec<Team, true>);
    case Op::kColumn: return call(PartOfVec<Team, false>);
    default: return;
  }
  // clang-format on
}

}  // namespace tensord::kernels::grid
