// Loops over the exact scalar ops, which the compiler vectorises for each target.
#include <atomic>

#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/loops/scalar_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops/arithmetic.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::cpu::HWY_NAMESPACE {
namespace {

using enum ir::ScalarOp;

template <ir::ScalarOp kOp, typename T>
void Unary(void* out, void* const* in, int64_t count) {
  auto* result = static_cast<T*>(out);
  const auto* x = static_cast<const T*>(in[0]);
  TENSORD_INDEPENDENT
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) result[i] = Apply<kOp>(x[i]);
}

template <ir::ScalarOp kOp, typename T>
void Binary(void* out, void* const* in, int64_t count) {
  auto* result = static_cast<decltype(Apply<kOp>(T{}, T{}))*>(out);
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  TENSORD_INDEPENDENT
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) result[i] = Apply<kOp>(a[i], b[i]);
}

// Integers divide one at a time, and doubles a vector at a time. Below 2^52, the rounded quotient
// has the true one's floor.
template <ir::ScalarOp kOp, typename T>
void Divide(void* out, void* const* in, int64_t count) {
  using Whole = std::conditional_t<sizeof(T) < sizeof(int32_t), int32_t, int64_t>;
  auto* result = static_cast<T*>(out);
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  if constexpr (sizeof(T) == sizeof(int64_t)) {
    constexpr uint64_t kOffset = std::is_signed_v<T> ? uint64_t{1} << 51 : 0;
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; ++i) bits |= (a[i] + kOffset) | (b[i] + kOffset);
    if (bits >> 52 != 0) return Binary<kOp, T>(out, in, count);
  }
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    const auto x = static_cast<Whole>(b[i] == 0 ? 0 : a[i]);
    const auto y = static_cast<Whole>(b[i] == 0 ? 1 : b[i]);
    const auto quotient =
        static_cast<Whole>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
    result[i] = static_cast<T>(kOp == kFloorDivide ? quotient : x - quotient * y);
  }
}

template <typename T>
void Select(void* out, void* const* in, int64_t count) {
  auto* result = static_cast<T*>(out);
  const auto* condition = static_cast<const uint8_t*>(in[0]);
  const auto* if_true = static_cast<const T*>(in[1]);
  const auto* if_false = static_cast<const T*>(in[2]);
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    const T a = if_true[i];
    const T b = if_false[i];
    result[i] = condition[i] != 0 ? a : b;
  }
}

template <typename T, int kPart>
void TakePart(void* out, void* const* in, int64_t count) {
  auto* result = static_cast<T*>(out);
  const auto* parts = static_cast<const T*>(in[0]);
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) result[i] = parts[2 * i + kPart];
}

template <typename T>
void JoinParts(void* out, void* const* in, int64_t count) {
  auto* parts = static_cast<T*>(out);
  const auto* real = static_cast<const T*>(in[0]);
  const auto* imaginary = static_cast<const T*>(in[1]);
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    parts[2 * i] = real[i];
    parts[2 * i + 1] = imaginary[i];
  }
}

void LogicalNot(void* out, void* const* in, int64_t count) {
  auto* result = static_cast<uint8_t*>(out);
  const auto* x = static_cast<const uint8_t*>(in[0]);
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) result[i] = x[i] ^ 1;
}

void CheckIndex(void* out, void* const* in, int64_t count) {
  auto* result = static_cast<int64_t*>(out);
  const auto* indices = static_cast<const int64_t*>(in[0]);
  const auto* sides = static_cast<const int64_t*>(in[1]);
  uint64_t offender = 0;
  TENSORD_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i];
    const int64_t side = sides[i];
    const int64_t position = index + (index < 0 ? side : 0);
    const bool valid = static_cast<uint64_t>(position) < static_cast<uint64_t>(side);
    const uint64_t stray = valid ? 0 : index;
    offender = stray > offender ? stray : offender;
    result[i] = valid ? position : 0;
  }
  if (offender != 0) std::atomic_ref(*static_cast<uint64_t*>(in[2])).store(offender);
}

// Ops that ignore signs share one loop for each width.
template <typename T>
using Signless = typename std::conditional_t<std::integral<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

template <typename T>
Loop ChooseForType(ir::ScalarOp op) {
  using U = Signless<T>;
  // clang-format off
  switch (op) {
    case kNegate: return Unary<kNegate, U>;
    case kEqual: return Binary<kEqual, U>;
    case kNotEqual: return Binary<kNotEqual, U>;
    case kMaximum: return Binary<kMaximum, T>;
    case kMinimum: return Binary<kMinimum, T>;
    case kLess: return Binary<kLess, T>;
    case kLessEqual: return Binary<kLessEqual, T>;
    default: break;
  }
  if constexpr (std::is_signed_v<T>) {
    if (op == kAbs) return Unary<kAbs, T>;
  }
  if constexpr (std::integral<T>) {
    switch (op) {
      case kAdd: return Binary<kAdd, U>;
      case kSubtract: return Binary<kSubtract, U>;
      case kMultiply: return Binary<kMultiply, U>;
      case kFloorDivide: return Divide<kFloorDivide, T>;
      case kRemainder: return Divide<kRemainder, T>;
      case kPower: return Binary<kPower, T>;
      case kNot: return Unary<kNot, U>;
      case kAnd: return Binary<kAnd, U>;
      case kOr: return Binary<kOr, U>;
      case kXor: return Binary<kXor, U>;
      case kShiftLeft: return Binary<kShiftLeft, U>;
      case kShiftRight: return Binary<kShiftRight, T>;
      default: break;
    }
  } else {
    switch (op) {
      case kFloorDivide: return Binary<kFloorDivide, T>;
      case kRemainder: return Binary<kRemainder, T>;
      case kFloor: return Unary<kFloor, T>;
      case kCeil: return Unary<kCeil, T>;
      case kTrunc: return Unary<kTrunc, T>;
      case kRound: return Unary<kRound, T>;
      default: break;
    }
  }
  // clang-format on
  return nullptr;
}

template <typename T>
Loop ChooseComplex(ir::ScalarOp op) {
  if (op == kComplex) return JoinParts<T>;
  return op == kReal ? TakePart<T, 0> : TakePart<T, 1>;
}

Loop ChooseSelect(int size) {
  return DispatchBits(size, []<typename T>(T) -> Loop { return Select<T>; });
}

Loop ChooseArithmetic(ir::ScalarOp op, ir::DType dtype) {
  if (op == kSelect) return ChooseSelect(SizeOf(dtype));
  if (op == kNot && dtype == ir::DType::kBool) return LogicalNot;
  if (op == kReal || op == kImag || op == kComplex) {
    return PartOf(dtype) == ir::DType::kFloat32 ? ChooseComplex<float>(op)
                                                : ChooseComplex<double>(op);
  }
  if (op == kPhilox) return Binary<kPhilox, uint64_t>;
  if (op == kCheckIndex) return CheckIndex;
  return DispatchNumber(dtype, [&]<typename T>(T) { return ChooseForType<T>(op); });
}

}  // namespace
}  // namespace tensord::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels::cpu {

HWY_EXPORT(ChooseArithmetic);

Loop FindArithmetic(ir::ScalarOp op, ir::DType dtype) {
  return HWY_DYNAMIC_DISPATCH(ChooseArithmetic)(op, dtype);
}

}  // namespace tensord::kernels::cpu
#endif
