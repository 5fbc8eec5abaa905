#include "server/ops/random.h"

#include <cmath>
#include <numbers>

namespace tensord::ops {
namespace {

Value Bits(Call& call, uint64_t stream = 0) { return RandomBits(call, call.Ints("shape"), stream); }

int Precision(DType dtype) {
  if (!IsFloating(dtype)) Reject(ErrorKind::kType, "dtype must be floating, not {}", Name(dtype));
  if (IsHalf(dtype)) return dtype == DType::kFloat16 ? 11 : 8;
  return dtype == DType::kFloat32 ? 24 : 53;
}

DType WideDType(DType dtype) { return IsHalf(dtype) ? DType::kFloat32 : dtype; }

Values Uniform(Call& call) {
  const DType dtype = call.DType("dtype");
  const double low = call.Float("low");
  const double high = call.Float("high");
  if (!(low <= high) || !std::isfinite(high - low)) {
    Reject(ErrorKind::kValue, "low and high must be finite and in order, but got {} and {}", low,
           high);
  }
  const Value unit = Cast(RandomUnit(Bits(call), dtype), DType::kFloat64);
  const Value x = Cast(Like(unit, low) + unit * Like(unit, high - low), dtype);
  // Rounding can reach the open end.
  return {Select(Less(x, Like(x, high)), x, Like(x, low))};
}

// The Box-Muller transform.
Values Normal(Call& call) {
  const DType dtype = call.DType("dtype");
  const double std = call.Float("std");
  if (!(std >= 0)) Reject(ErrorKind::kValue, "std must not be negative, but got {}", std);
  const Value u = RandomUnit(Bits(call, 1), WideDType(dtype));
  const Value v = RandomUnit(Bits(call, 2), WideDType(dtype));
  const Value radius = Sqrt(Like(u, -2.0) * Log(Like(u, 1.0) - u));
  const Value x = radius * Map(ScalarOp::kCos, {Like(v, 2 * std::numbers::pi) * v});
  return {Cast(x * Like(x, std) + Like(x, call.Float("mean")), dtype)};
}

// The upper 64 bits of a * b, and the lower.
std::pair<Value, Value> WideProduct(Value a, uint64_t b) {
  const auto upper = [](Value x) { return Map(ScalarOp::kShiftRight, {x, Like(x, int64_t{32})}); };
  const auto lower = [](Value x) { return Map(ScalarOp::kAnd, {x, Like(x, int64_t{0xffffffff})}); };
  const Value b_upper = Like(a, b >> 32);
  const Value b_lower = Like(a, b & 0xffffffff);
  const Value first = upper(a) * b_lower + upper(lower(a) * b_lower);
  const Value second = lower(a) * b_upper + lower(first);
  return {upper(a) * b_upper + upper(first) + upper(second), a * Like(a, b)};
}

Values Integers(Call& call) {
  const DType dtype = call.DType("dtype");
  if (!IsInteger(dtype)) Reject(ErrorKind::kType, "dtype must be integer, not {}", Name(dtype));
  const int64_t low = call.Int("low");
  const int64_t high = call.Int("high");
  if (low >= high)
    Reject(ErrorKind::kValue, "low must be below high, but got {} and {}", low, high);
  if (!graph::Fits(low, dtype) || !graph::Fits(high - 1, dtype)) {
    Reject(ErrorKind::kOverflow, "{} to {} does not fit in {}", low, high - 1, Name(dtype));
  }
  // Scaling a 128-bit fraction leaves a bias below 2^-64 for any span, with no rejection loop.
  const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const auto [whole, fraction] = WideProduct(Bits(call, 3), span);
  const Value rest = WideProduct(Bits(call, 4), span).first;
  const Value carry = Cast(Less(fraction + rest, rest), DType::kUInt64);
  return {Cast(whole + carry + Like(whole, static_cast<uint64_t>(low)), dtype)};
}

Values Permutation(Call& call) {
  if (call.Int("n") < 0)
    Reject(ErrorKind::kValue, "n must not be negative, but got {}", call.Int("n"));
  return {RandomPermutation(call, call.Int("n"))};
}

constexpr Op kOps[] = {
    {"random_uniform(shape: ints, seed: int = none, low: float = 0.0, high: float = 1.0, "
     "dtype: dtype = float32)",
     "Random floats from low up to, but without, high. A seed is from 0 to 2^64 - 1. With none, "
     "every run draws anew.",
     ShapeRule::kCreate, Uniform},
    {"random_normal(shape: ints, seed: int = none, mean: float = 0.0, std: float = 1.0, "
     "dtype: dtype = float32)",
     "Random floats from a normal distribution.", ShapeRule::kCreate, Normal},
    {"random_integers(shape: ints, high: int, seed: int = none, low: int = 0, dtype: dtype = "
     "int64)",
     "Random integers from low up to, but without, high.", ShapeRule::kCreate, Integers},
    {"random_permutation(n: int, seed: int = none)", "The int64 numbers below n, in random order.",
     ShapeRule::kAsk, Permutation},
};

}  // namespace

Value RandomBits(const Call& call, const Shape& shape, uint64_t stream) {
  Value counter = Cast(Iota(call.graph(), shape), DType::kUInt64);
  if (stream > 0) counter = counter + Like(counter, stream * ir::kMaxElements);
  return Map(ScalarOp::kPhilox, {call.Key(shape), counter});
}

Value RandomUnit(Value bits, DType dtype) {
  const int precision = Precision(dtype);
  const Value top = Map(ScalarOp::kShiftRight, {bits, Like(bits, int64_t{64 - precision})});
  const Value whole = Cast(top, WideDType(dtype));
  return whole * Like(whole, std::ldexp(1.0, -precision));
}

// Two of n keys of 64 bits are equal, and keep their order, about once in 2^65 / n^2 draws.
Value RandomPermutation(const Call& call, int64_t count) {
  return ArgSortKeys(RandomBits(call, {count}, 5));
}

std::span<const Op> RandomOps() { return kOps; }

}  // namespace tensord::ops
