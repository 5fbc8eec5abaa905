// Ops on truth values, and on the bits of integers and floats.
#include "server/graph/gradient.h"
#include "server/ops/elementwise/family.h"

namespace tensord::ops {
namespace {

// From the operand as it came: promotion could overflow a literal, or round one to 0.
Value Truth(Call& call, std::string_view name) { return call.Input(name, DType::kBool); }

template <ScalarOp kOp>
Values Logical(Call& call) {
  return {Map(kOp, {Truth(call, "x1"), Truth(call, "x2")})};
}

Value IsNegative(Value x) { return IsFloating(x.dtype()) ? SignBit(x) : x < 0; }

Values WithSign(Call& call) {
  const Value size = Operands(call, InexactDType(call)).first;
  // In its own dtype, since a cast need not keep the sign of a NaN.
  const Value sign = Broadcast(call.Input("x2", DTypeOf(call.Raw("x2"))), size.shape());
  const Value bits = BitsOf(size);
  const Value negative = bits | Like(bits, SignMask(size));
  const Value positive = bits & Like(bits, SignMask(size) - 1);
  const Value result = Bitcast(Select(IsNegative(sign), negative, positive), size.dtype());
  return {WithGradient(result, {size}, [](const graph::Pullback& pullback) -> Values {
    const Value x = pullback.operands[0];
    const Value g = pullback.gradient;
    return {Select(Equal(x, 0), 0, Select(Equal(x, pullback.result), g, -g))};
  })};
}

// On either side of 0, the bits of the floats count up with their size.
Values NextAfter(Call& call) {
  const auto [from, to] = Operands(call, InexactDType(call));
  const Value bits = BitsOf(from);
  const Value outward = Less(from, to) ^ SignBit(from);
  const Value smallest = (BitsOf(to) & Like(bits, SignMask(to))) + 1;
  const Value next = Select(Equal(Widen(from), 0), smallest, Select(outward, bits + 1, bits - 1));
  const Value stays = Equal(from, to) | IsNan(to);
  const Value result = Select(IsNan(from), from, Select(stays, to, Bitcast(next, from.dtype())));
  return {WithGradient(result, {from},
                       [](const graph::Pullback& pullback) { return Values{pullback.gradient}; })};
}

constexpr Op kOps[] = {
    Elementwise("logical_and(x1: any, x2: any)", "Whether both x1 and x2 are true, or not 0.",
                Logical<ScalarOp::kAnd>),
    Elementwise("logical_or(x1: any, x2: any)", "Whether x1 or x2 is true, or not 0.",
                Logical<ScalarOp::kOr>),
    Elementwise("logical_xor(x1: any, x2: any)",
                "Whether exactly one of x1 and x2 is true, or not 0.", Logical<ScalarOp::kXor>),
    Elementwise("logical_not(x: any)", "Whether x is false, or 0.",
                [](Call& call) -> Values { return {~Truth(call, "x")}; }),

    Elementwise("bitwise_and(x1: bits, x2: bits)", "x1 & x2.", Binary<ScalarOp::kAnd>),
    Elementwise("bitwise_or(x1: bits, x2: bits)", "x1 | x2.", Binary<ScalarOp::kOr>),
    Elementwise("bitwise_xor(x1: bits, x2: bits)", "x1 ^ x2.", Binary<ScalarOp::kXor>),
    Elementwise("bitwise_invert(x: bits)", "~x; for booleans, not x.", Unary<ScalarOp::kNot>),
    Elementwise("bitwise_left_shift(x1: integer, x2: integer)",
                "x1 << x2. A count that is negative or past the dtype's width gives 0.",
                Binary<ScalarOp::kShiftLeft>),
    Elementwise("bitwise_right_shift(x1: integer, x2: integer)",
                "x1 >> x2, keeping the sign. A count that is negative or past the dtype's width "
                "gives 0 or -1.",
                Binary<ScalarOp::kShiftRight>),

    Elementwise("signbit(x: ordered)", "Whether x has a minus sign, as -0.0 does and a NaN may.",
                Apply<IsNegative>),
    Elementwise("copysign(x1: ordered, x2: ordered)",
                "The float with the size of x1 and the sign of x2.", WithSign),
    Elementwise("nextafter(x1: ordered, x2: ordered)",
                "The float next to x1 in the direction of x2; x2 if they are equal.", NextAfter),
};

}  // namespace

std::span<const Op> BitOps() { return kOps; }

}  // namespace tensord::ops
