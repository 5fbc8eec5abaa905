#include <cmath>

#include "server/ops/elementwise/family.h"

namespace tensord::ops {
namespace {

// Integers compare exactly even where promotion would round them or a literal would not fit.
Value CompareIntegers(ScalarOp op, Value a, Value b) {
  const DType dtype = graph::Promote(a.dtype(), b.dtype());
  if (!IsFloating(dtype)) return Map(op, {Cast(a, dtype), Cast(b, dtype)});
  // One is uint64 and the other signed. A negative number lies below every unsigned one.
  const Value sign = IsSigned(a.dtype()) ? a : b;
  const bool if_negative =
      op == ScalarOp::kNotEqual || (op != ScalarOp::kEqual && IsSigned(a.dtype()));
  const Value otherwise = Map(op, {Cast(a, DType::kUInt64), Cast(b, DType::kUInt64)});
  return Select(sign < 0, Like(otherwise, if_negative), otherwise);
}

template <ScalarOp kOp, bool kSwapped = false>
Values Compare(Call& call) {
  const bool integers = !IsInexact(DTypeOf(call.Raw("x1"))) && !IsInexact(DTypeOf(call.Raw("x2")));
  const auto input = [&](std::string_view name) {
    const auto* literal = std::get_if<Literal>(&call.Raw(name));
    const bool own = literal != nullptr ? !graph::Fits(*literal, call.dtype()) : integers;
    return call.Input(name, own ? DTypeOf(call.Raw(name)) : call.dtype());
  };
  Value a = input("x1");
  Value b = input("x2");
  if (kSwapped) std::swap(a, b);
  return {integers ? CompareIntegers(kOp, a, b) : Map(kOp, {a, b})};
}

// The least and the greatest value of an integer dtype.
std::pair<Literal, Literal> RangeOf(DType dtype) {
  const uint64_t most = ~uint64_t{0} >> (64 - 8 * SizeOf(dtype) + (IsSigned(dtype) ? 1 : 0));
  return {IsSigned(dtype) ? static_cast<int64_t>(~most) : 0, most};
}

enum class Side : uint8_t { kLower, kUpper };

// As a bound on integers, a fraction moves inward and NaN bounds nothing.
Literal IntegerBound(Literal bound, Side side, DType dtype) {
  const auto [least, most] = RangeOf(dtype);
  if (const auto* number = std::get_if<double>(&bound)) {
    if (std::isnan(*number)) return side == Side::kLower ? least : most;
    bound = side == Side::kLower ? std::ceil(*number) : std::floor(*number);
  }
  if (graph::Fits(bound, dtype)) return bound;
  return graph::ToDouble(bound) < 0 ? least : most;
}

Value IntegerBound(Value bound, Side side, DType dtype) {
  const auto [least, most] = RangeOf(dtype);
  if (IsFloating(bound.dtype())) {
    const Value whole = Map(side == Side::kLower ? ScalarOp::kCeil : ScalarOp::kFloor, {bound});
    const Value inside = Cast(whole, dtype);
    return Select(IsNan(bound), Like(inside, side == Side::kLower ? least : most), inside);
  }
  if (IsInteger(bound.dtype()) && bound.dtype() != dtype) {
    if (graph::Fits(least, bound.dtype())) bound = Maximum(bound, Like(bound, least));
    if (graph::Fits(most, bound.dtype())) bound = Minimum(bound, Like(bound, most));
  }
  return Cast(bound, dtype);
}

Value Bound(Call& call, std::string_view name, Side side) {
  const Operand& bound = call.Raw(name);
  if (ir::IsComplex(DTypeOf(bound))) {
    Reject(ErrorKind::kType, "{} must be bool, integer or floating, but is {}", name,
           Name(DTypeOf(bound)));
  }
  const DType dtype = call.dtype();
  if (IsFloating(dtype)) return call.Input(name, dtype);
  if (const auto* value = std::get_if<Value>(&bound)) return IntegerBound(*value, side, dtype);
  return Constant(call.graph(), IntegerBound(std::get<Literal>(bound), side, dtype), dtype);
}

Values Clip(Call& call) {
  const Value raised = Maximum(call.Input("x"), Bound(call, "min", Side::kLower));
  return {Minimum(raised, Bound(call, "max", Side::kUpper))};
}

Value HasNan(Value x) { return IsNan(Widen(x)); }

Value HasInfinity(Value x) {
  if (ir::IsComplex(x.dtype())) return IsInf(Real(x)) | IsInf(Imag(x));
  return IsFloating(x.dtype()) ? IsInf(x) : NotEqual(x, x);
}

Value IsAllFinite(Value x) {
  if (ir::IsComplex(x.dtype())) return IsFinite(Real(x)) & IsFinite(Imag(x));
  return IsFloating(x.dtype()) ? IsFinite(x) : Equal(x, x);
}

constexpr Op kOps[] = {
    Elementwise("equal(x1: any, x2: any)", "x1 == x2.", Compare<ScalarOp::kEqual>),
    Elementwise("not_equal(x1: any, x2: any)", "x1 != x2.", Compare<ScalarOp::kNotEqual>),
    Elementwise("less(x1: ordered, x2: ordered)", "x1 < x2.", Compare<ScalarOp::kLess>),
    Elementwise("less_equal(x1: ordered, x2: ordered)", "x1 <= x2.", Compare<ScalarOp::kLessEqual>),
    Elementwise("greater(x1: ordered, x2: ordered)", "x1 > x2.", Compare<ScalarOp::kLess, true>),
    Elementwise("greater_equal(x1: ordered, x2: ordered)", "x1 >= x2.",
                Compare<ScalarOp::kLessEqual, true>),

    Elementwise("maximum(x1: ordered, x2: ordered)", "The greater of x1 and x2; NaN if either is.",
                Binary<ScalarOp::kMaximum, ScalarOp::kOr>),
    Elementwise("minimum(x1: ordered, x2: ordered)", "The lesser of x1 and x2; NaN if either is.",
                Binary<ScalarOp::kMinimum, ScalarOp::kAnd>),
    Elementwise("clip(x: real, min: own, max: own)",
                "x, raised to min and then lowered to max, in x's dtype. An infinite bound is no "
                "bound. For integers, a bound is rounded inward and kept in the dtype's range.",
                Clip),

    Elementwise("isnan(x: any)", "Whether x, or either part of it, is NaN.", Apply<HasNan>),
    Elementwise("isinf(x: any)", "Whether x, or either part of it, is infinite.",
                Apply<HasInfinity>),
    Elementwise("isfinite(x: any)", "Whether no part of x is infinite or NaN.", Apply<IsAllFinite>),
};

}  // namespace

std::span<const Op> ComparisonOps() { return kOps; }

}  // namespace tensord::ops
