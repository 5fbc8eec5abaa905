// Back ends sort only unsigned keys. These formulas give every dtype keys that have its order.
#include "server/ops/order.h"

#include <limits>

#include "server/graph/gradient.h"
#include "server/graph/scatter_add.h"
#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

Value SignBit(Value key) { return Like(key, uint64_t{1} << (8 * SizeOf(key.dtype()) - 1)); }

// As a float, a signed or an unsigned number of 32 or 64 bits.
DType KeyedDType(DType dtype) {
  if (SizeOf(dtype) >= 4) return dtype;
  return IsFloating(dtype) ? DType::kFloat32 : DType::kInt32;
}

// All ones for a key whose top bit is set, and otherwise only that bit.
Value FloatMask(Value bits) {
  const Value sign = Bitcast(bits, SizeOf(bits.dtype()) == 4 ? DType::kInt32 : DType::kInt64);
  return Bitcast(Map(ScalarOp::kShiftRight, {sign, Like(sign, int64_t{64})}), bits.dtype()) |
         SignBit(bits);
}

Value ToKey(Value x, Direction direction) {
  x = Cast(x, KeyedDType(x.dtype()));
  if (IsFloating(x.dtype()))
    x = Select(IsNan(x), Like(x, std::numeric_limits<double>::quiet_NaN()), x);
  Value key = Bitcast(x, ir::UnsignedOfSize(SizeOf(x.dtype())));
  if (!IsUnsigned(x.dtype())) key = key ^ (IsSigned(x.dtype()) ? SignBit(key) : FloatMask(key));
  return direction == Direction::kDescending ? ~key : key;
}

Value FromKey(Value key, DType dtype, Direction direction) {
  const DType keyed = KeyedDType(dtype);
  if (direction == Direction::kDescending) key = ~key;
  if (!IsUnsigned(keyed)) key = key ^ (IsSigned(keyed) ? SignBit(key) : FloatMask(~key));
  return Cast(Bitcast(key, keyed), dtype);
}

// Keys that are equal for equal numbers, the most significant first.
Values KeysOf(Value x, Direction direction = Direction::kAscending) {
  // Adding 0 turns -0 into 0.
  if (IsFloating(x.dtype())) return {ToKey(Widen(x) + Like(Widen(x), 0.0), direction)};
  if (!IsComplex(x.dtype())) return {ToKey(x, direction)};
  const Value real = Real(x);
  const Value imag = Imag(x);
  return {ToKey(IsNan(real) | IsNan(imag), direction), KeysOf(real, direction)[0],
          KeysOf(imag, direction)[0]};
}

// Whether a comes before b or, if `or_equal`, no later.
Value Precedes(std::span<const Value> a, std::span<const Value> b, bool or_equal) {
  if (a.size() == 1) return or_equal ? LessEqual(a[0], b[0]) : Less(a[0], b[0]);
  return Less(a[0], b[0]) | (Equal(a[0], b[0]) & Precedes(a.subspan(1), b.subspan(1), or_equal));
}

}  // namespace

Value ArgSort(Value x, Direction direction) {
  const int last = x.rank() - 1;
  Values keys = KeysOf(x, direction);
  Value order = ArgSortKeys(keys.back());
  for (keys.pop_back(); !keys.empty(); keys.pop_back()) {
    order = Gather(order, ArgSortKeys(Gather(keys.back(), order, last)), last);
  }
  return order;
}

Value SortUnstably(Value x, Direction direction) {
  const auto rule = [](const graph::Pullback& pullback) -> Values {
    const Value g = pullback.gradient;
    const Value order =
        ArgSort(pullback.operands[0], static_cast<Direction>(pullback.parameters[0]));
    return {ScatterSum(g.shape(), g, order, g.rank() - 1)};
  };
  return WithGradient(FromKey(SortKeys(ToKey(x, direction)), x.dtype(), direction), {x}, rule,
                      {static_cast<int64_t>(direction)});
}

// A binary search with no branch. Its steps are fused, so each value stays in a register.
Value InsertionPoints(Value sorted, Value values, Side side) {
  const Values wanted = KeysOf(Flatten(values));
  Value start = Constant(values.graph(), int64_t{0}, DType::kInt64, wanted[0].shape());
  // The answer lies among `choices` points, from `start` on.
  for (int64_t choices = sorted.shape()[0] + 1; choices > 1; choices -= choices / 2) {
    const Value middle = start + Like(start, choices / 2);
    const Values found = KeysOf(Gather(sorted, middle - Like(start, int64_t{1}), 0));
    start = Select(Precedes(found, wanted, side == Side::kRight), middle, start);
  }
  return Reshape(start, values.shape());
}

}  // namespace tensord::ops
