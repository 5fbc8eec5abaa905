// The ops in which each item of the result follows from the same item of each operand.
#include <algorithm>

#include "server/ops/grid/family.h"
#include "server/ops/grid/items.h"

namespace tensord::ops {
namespace {

// The cells that a result may need, for an op that can outgrow its operands.
std::optional<int64_t> Growth(ItemOp op, std::span<const Items> operands) {
  constexpr int64_t kAny = kernels::grid::kMaxArea;
  const auto side = [=](int number) { return std::clamp<int64_t>(number, 0, kAny); };
  const auto& last = operands.back().number;
  switch (op) {
    case ItemOp::kHConcat:
    case ItemOp::kVConcat:
      return operands[0].room() + operands[1].room();
    case ItemOp::kUpscale:
      return last ? operands[0].room() * side(last->value()) * side(last->value()) : kAny;
    case ItemOp::kCanvas:
      return last ? side(last->row()) * side(last->column()) : kAny;
    case ItemOp::kCombine:
      return kAny;
    default:
      return std::nullopt;
  }
}

// Any other result fits where the operand that it is made from does.
int InheritedRoom(ItemOp op, std::span<const Items> operands) {
  if (op == ItemOp::kBranch) return std::max(operands[1].room(), operands[2].room());
  return operands[op == ItemOp::kSubgrid || op == ItemOp::kRecolor ? 1 : 0].room();
}

Values ApplyToItems(const Call& call, ItemOp op) {
  const std::vector<Items> operands = ItemsOf(call);
  CheckAlike(call, operands);
  ItemLaunch launch = {op, CommonCount(operands), ResultKind(call, operands)};
  if (const std::optional<int64_t> cells = Growth(op, operands)) {
    launch.room = RoomFor(*cells);
    return {LaunchGrowing(call, launch, operands).value};
  }
  launch.room = InheritedRoom(op, operands);
  return {LaunchItems(launch, operands).value};
}

template <ItemOp kOp>
constexpr Op Itemwise(std::string_view signature, std::string_view doc) {
  return {.signature = signature,
          .doc = doc,
          .lower = [](Call& call) { return ApplyToItems(call, kOp); },
          .step_code = static_cast<int>(kOp)};
}

constexpr Op kOps[] = {
    Itemwise<ItemOp::kHMirror>(
        "grid_hmirror(x: [grid|cells|obj]) -> [grid|cells|obj]",
        "x with top and bottom exchanged, within its box. An empty patch fails."),
    Itemwise<ItemOp::kVMirror>(
        "grid_vmirror(x: [grid|cells|obj]) -> [grid|cells|obj]",
        "x with left and right exchanged, within its box. An empty patch fails."),
    Itemwise<ItemOp::kDMirror>("grid_dmirror(x: [grid|cells|obj]) -> [grid|cells|obj]",
                               "x transposed, from the top left of its box. An empty patch fails."),
    Itemwise<ItemOp::kCMirror>("grid_cmirror(x: [grid|cells|obj]) -> [grid|cells|obj]",
                               "x transposed about the other diagonal. An empty patch fails."),
    Itemwise<ItemOp::kRot90>("grid_rot90(g: [grid]) -> [grid]", "A quarter turn clockwise."),
    Itemwise<ItemOp::kRot180>("grid_rot180(g: [grid]) -> [grid]", "A half turn."),
    Itemwise<ItemOp::kRot270>("grid_rot270(g: [grid]) -> [grid]", "A quarter turn anticlockwise."),
    Itemwise<ItemOp::kHConcat>("grid_hconcat(a: [grid], b: [grid], capacity: int = none) -> [grid]",
                               "a, with b on its right. The result is as tall as the shorter."),
    Itemwise<ItemOp::kVConcat>("grid_vconcat(a: [grid], b: [grid], capacity: int = none) -> [grid]",
                               "a, with b below. Unequal widths fail."),
    Itemwise<ItemOp::kUpscale>(
        "grid_upscale(x: [grid|obj], n: [int], capacity: int = none) -> [grid|obj]",
        "x with n by n cells for each of its own, from the same top left. n below 1 fails."),
    Itemwise<ItemOp::kDownscale>("grid_downscale(g: [grid], n: [int]) -> [grid]",
                                 "Every nth row and column, from the first. n below 1 fails."),
    Itemwise<ItemOp::kCrop>(
        "grid_crop(g: [grid], start: [vec], dims: [vec]) -> [grid]",
        "The part of g that a window of size dims covers at start. A negative start fails."),
    Itemwise<ItemOp::kSubgrid>("grid_subgrid(p: [cells|obj], g: [grid]) -> [grid]",
                               "g, cropped to p's box."),
    Itemwise<ItemOp::kHalf>("grid_half(g: [grid], side: [top|bottom|left|right]) -> [grid]",
                            "One half of g. An odd middle line belongs to neither."),
    Itemwise<ItemOp::kTrim>("grid_trim(g: [grid]) -> [grid]", "g without its border."),
    Itemwise<ItemOp::kCompress>("grid_compress(g: [grid]) -> [grid]",
                                "g without the rows and the columns that have just one colour."),
    Itemwise<ItemOp::kCanvas>(
        "grid_canvas(k: [color], dims: [vec], capacity: int = none) -> [grid]",
        "A grid of one colour."),
    Itemwise<ItemOp::kReplace>("grid_replace(g: [grid], k1: [color], k2: [color]) -> [grid]",
                               "g with k2 in place of k1."),
    Itemwise<ItemOp::kSwitch>("grid_switch(g: [grid], k1: [color], k2: [color]) -> [grid]",
                              "g with two colours exchanged."),
    Itemwise<ItemOp::kCellwise>("grid_cellwise(a: [grid], b: [grid], k: [color]) -> [grid]",
                                "a, with k wherever b differs. A b that does not cover a fails."),
    Itemwise<ItemOp::kFill>("grid_fill(g: [grid], k: [color], p: [cells|obj]) -> [grid]",
                            "g with k at p's positions."),
    Itemwise<ItemOp::kUnderfill>("grid_underfill(g: [grid], k: [color], p: [cells|obj]) -> [grid]",
                                 "As fill, on cells of g's background alone: its mostcolor."),
    Itemwise<ItemOp::kPaint>("grid_paint(g: [grid], o: [obj]) -> [grid]", "g with o drawn on it."),
    Itemwise<ItemOp::kCover>("grid_cover(g: [grid], p: [cells|obj]) -> [grid]",
                             "g with its background at p's positions."),
    Itemwise<ItemOp::kMove>("grid_move(g: [grid], o: [obj], offset: [vec]) -> [grid]",
                            "g with o covered, and then painted at an offset."),
    Itemwise<ItemOp::kObjects>("grid_objects(g: [grid], mode: [mode]) -> [objs]",
                               "g's connected regions. The mode adds 4 if each is of one colour, 2 "
                               "if diagonal neighbours join, and 1 to leave the background out."),
    Itemwise<ItemOp::kObjects>("grid_o_g(g: [grid], mode: [mode]) -> [objs]",
                               "Another name for objects."),
    Itemwise<ItemOp::kPartition>("grid_partition(g: [grid]) -> [objs]",
                                 "A member for each colour of g."),
    Itemwise<ItemOp::kFgPartition>("grid_fgpartition(g: [grid]) -> [objs]",
                                   "A member for each colour of g but its background."),
    Itemwise<ItemOp::kOfColor>("grid_ofcolor(g: [grid], k: [color]) -> [cells]",
                               "The positions where g is k."),
    Itemwise<ItemOp::kAsObject>("grid_asobject(g: [grid]) -> [obj]", "All the cells of g."),
    Itemwise<ItemOp::kOccurrences>("grid_occurrences(g: [grid], o: [obj]) -> [cells]",
                                   "The positions of o's top left at which it lies inside g and "
                                   "matches it. An empty o fails."),
    Itemwise<ItemOp::kColorFilter>("grid_colorfilter(s: [objs], k: [color]) -> [objs]",
                                   "The members whose first cell is k."),
    Itemwise<ItemOp::kSizeFilter>("grid_sizefilter(s: [objs], n: [int]) -> [objs]",
                                  "The members of n cells."),
    Itemwise<ItemOp::kMerge>("grid_merge(s: [objs]) -> [obj]", "All the members as one."),
    Itemwise<ItemOp::kArgMax>(
        "grid_argmax(s: [objs], key: "
        "[size|height|width|numcolors|uppermost|lowermost|leftmost|rightmost|position]) -> [obj]",
        "The first member with the greatest key. An empty set fails."),
    Itemwise<ItemOp::kArgMin>(
        "grid_argmin(s: [objs], key: "
        "[size|height|width|numcolors|uppermost|lowermost|leftmost|rightmost|position]) -> [obj]",
        "The first member with the least key. An empty set fails."),
    Itemwise<ItemOp::kNth>("grid_nth(s: [objs], key: "
                           "[size|height|width|numcolors|uppermost|lowermost|leftmost|rightmost|"
                           "position], n: [int]) -> [obj]",
                           "Member n in a stable order by rising key; from the end, if negative. "
                           "One out of range fails."),
    Itemwise<ItemOp::kShift>("grid_shift(p: [cells|obj], offset: [vec]) -> [cells|obj]",
                             "p, moved."),
    Itemwise<ItemOp::kNormalize>("grid_normalize(p: [cells|obj]) -> [cells|obj]",
                                 "p, moved so that its box starts at (0, 0)."),
    Itemwise<ItemOp::kRecolor>("grid_recolor(k: [color], p: [cells|obj]) -> [obj]",
                               "p's positions, in one colour."),
    Itemwise<ItemOp::kDelta>("grid_delta(p: [cells|obj]) -> [cells]", "What p lacks of its box."),
    Itemwise<ItemOp::kCombine>(
        "grid_combine(x: [cells|obj], y: [cells|obj], capacity: int = none) -> [cells|obj]",
        "The union. Where two colours meet, the higher stays."),
    Itemwise<ItemOp::kIntersection>(
        "grid_intersection(x: [cells|obj|objs], y: [cells|obj|objs]) -> [cells|obj|objs]",
        "The cells or members of x that y has too, in the same colours."),
    Itemwise<ItemOp::kDifference>(
        "grid_difference(x: [cells|obj|objs], y: [cells|obj|objs]) -> [cells|obj|objs]",
        "x without its intersection with y."),
    Itemwise<ItemOp::kMostColor>(
        "grid_mostcolor(x: [grid|obj]) -> [int]",
        "The commonest colour; of equals, the lowest. An empty obj fails."),
    Itemwise<ItemOp::kLeastColor>(
        "grid_leastcolor(x: [grid|obj]) -> [int]",
        "The rarest colour that x has; of equals, the lowest. An empty obj fails."),
    Itemwise<ItemOp::kColor>("grid_color(o: [obj]) -> [int]",
                             "The colour of o's first cell. An empty obj fails."),
    Itemwise<ItemOp::kSize>("grid_size(x: [grid|cells|obj|objs]) -> [int]",
                            "A set's members, a patch's cells or a grid's rows, counted."),
    Itemwise<ItemOp::kShape>("grid_shape(x: [grid|cells|obj]) -> [vec]",
                             "The height and width of x's box."),
    Itemwise<ItemOp::kUlCorner>("grid_ulcorner(p: [cells|obj]) -> [vec]",
                                "The top left of p's box. An empty patch fails."),
    Itemwise<ItemOp::kAdd>("grid_add(a: [int|vec], b: [int|vec]) -> [int|vec]",
                           "a + b. An int meets each part of a vec. A result past 32 bits fails."),
    Itemwise<ItemOp::kSubtract>("grid_subtract(a: [int|vec], b: [int|vec]) -> [int|vec]",
                                "a - b, as with add."),
    Itemwise<ItemOp::kMultiply>("grid_multiply(a: [int|vec], b: [int|vec]) -> [int|vec]",
                                "a * b, as with add."),
    Itemwise<ItemOp::kDivide>("grid_divide(a: [int|vec], b: [int|vec]) -> [int|vec]",
                              "a / b, rounded down. A divisor of 0 fails."),
    Itemwise<ItemOp::kNegate>("grid_negate(x: [int|vec]) -> [int|vec]", "-x."),
    Itemwise<ItemOp::kEqual>(
        "grid_equal(a: [int|vec|grid|cells|obj|objs], b: [int|vec|grid|cells|obj|objs]) -> [int]",
        "1 where a and b are the same, and else 0."),
    Itemwise<ItemOp::kGreater>("grid_greater(a: [int], b: [int]) -> [int]",
                               "1 where a > b, and else 0."),
    Itemwise<ItemOp::kLess>("grid_less(a: [int], b: [int]) -> [int]", "1 where a < b, and else 0."),
    Itemwise<ItemOp::kBoth>("grid_both(a: [int], b: [int]) -> [int]",
                            "1 where neither is 0, and else 0."),
    Itemwise<ItemOp::kEither>("grid_either(a: [int], b: [int]) -> [int]",
                              "0 where both are 0, and else 1."),
    Itemwise<ItemOp::kFlip>("grid_flip(x: [int]) -> [int]", "1 where x is 0, and else 0."),
    Itemwise<ItemOp::kBranch>(
        "grid_branch(condition: [int], a: [int|vec|grid|cells|obj|objs], b: "
        "[int|vec|grid|cells|obj|objs]) -> [int|vec|grid|cells|obj|objs]",
        "b where the condition is 0, and else a. It fails where any of the three has."),
    Itemwise<ItemOp::kVec>("grid_vec(row: [int], column: [int]) -> [vec]", "A vec of two ints."),
    Itemwise<ItemOp::kRow>("grid_row(v: [vec]) -> [int]", "v's first part."),
    Itemwise<ItemOp::kColumn>("grid_column(v: [vec]) -> [int]", "v's second part."),
};

}  // namespace

std::span<const Op> ItemOps() { return kOps; }

}  // namespace tensord::ops
