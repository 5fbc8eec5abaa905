// What a kernel can do to one element, and to a row of them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tensord::ir {

// Operands have one dtype, unless said otherwise. Only kCast, kBitcast and kSelect see 16-bit
// floats. Complex numbers are only copied, selected, taken apart and put together.
enum class ScalarOp : uint8_t {
  kCast,     // As ir::Convert; to the same dtype, a copy.
  kBitcast,  // The same bits as another dtype of that size, neither being bool or complex.
  kReal,
  kImag,
  kComplex,  // (real, imaginary), of float32 or float64.
  kNegate,
  kAbs,
  kNot,
  kFloor,  // Floats only, from here to kHypot, with the special cases of C's functions.
  kCeil,
  kTrunc,
  kRound,  // Ties go to even.
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kLog2,
  kLog10,
  kSqrt,
  kSin,
  kCos,
  kTan,
  kSinh,
  kCosh,
  kTanh,
  kAsin,
  kAcos,
  kAtan,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kAtan2,
  kHypot,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,       // Floats only.
  kFloorDivide,  // An integer divided by 0 is 0, and INT_MIN by -1 is INT_MIN.
  kRemainder,    // Has the divisor's sign. An integer's remainder by 0 is 0.
  kPower,        // An integer to a negative power is the real result, truncated.
  kMaximum,      // NaN wins.
  kMinimum,
  kAnd,
  kOr,
  kXor,
  // Any integers. A count that is negative or past the width shifts every bit out.
  kShiftLeft,
  kShiftRight,  // Keeps the sign.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kSelect,  // (bool, if true, if false)
  // (uint64 key, uint64 counter): the first 64 bits of Philox4x32-10.
  kPhilox,
  // (int64 index, int64 side > 0): the index, from the end if negative. One out of range gives 0
  // and is written to the instruction's error slot.
  kCheckIndex,
};

constexpr bool IsComparison(ScalarOp op) {
  return op >= ScalarOp::kEqual && op <= ScalarOp::kLessEqual;
}

// On floats, these are not rounded correctly.
constexpr bool IsTranscendental(ScalarOp op) {
  using enum ScalarOp;
  return (op >= kExp && op <= kHypot && op != kSqrt) || op == kPower;
}

// None sees 16-bit floats. NaN is both the least and the greatest value.
enum class ReduceOp : uint8_t {
  kSum,      // int64, uint64, float32 or float64. Floats add up in about twice their precision.
  kProduct,  // The same dtypes. float32 multiplies in float64.
  kMin,
  kMax,
  kArgMin,  // The first such position, as int64.
  kArgMax,
};

constexpr std::string_view Name(ReduceOp op) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"sum", "product", "min", "max", "argmin", "argmax"});
  return kNames[static_cast<size_t>(op)];
}

}  // namespace tensord::ir
