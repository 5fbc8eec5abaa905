#include "kernels/emit/spelling.h"

#include <fmt/format.h>

namespace tensord::kernels::emit {
namespace {

template <typename Enum, size_t kCount>
std::string_view Pick(Enum value, const std::string_view (&names)[kCount]) {
  return names[static_cast<size_t>(value)];
}

}  // namespace

std::string_view Spell(ir::DType dtype) {
  return Pick(dtype, {"boolean", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16",
                      "bf16", "f32", "f64", "c64", "c128"});
}

std::string_view Spell(Access access) {
  return Pick(access, {"kDense", "kContiguous", "kUniform", "kStrided"});
}

std::string SpellFunction(const ir::Instruction& step) {
  using enum ir::ScalarOp;
  const bool logical = step.dtype == ir::DType::kBool;
  // clang-format off
  switch (step.op) {
    case kCast: return logical ? "ToBoolean" : fmt::format("Convert<{}>", Spell(step.dtype));
    case kBitcast: return fmt::format("BitCast<{}>", Spell(step.dtype));
    case kReal: return "Real";
    case kImag: return "Imag";
    case kComplex: return "Complex";
    case kNegate: return "Negate";
    case kAbs: return "Abs";
    case kNot: return logical ? "LogicalNot" : "Not";
    case kFloor: return "Floor";
    case kCeil: return "Ceil";
    case kTrunc: return "Trunc";
    case kRound: return "Round";
    case kExp: return "Exp";
    case kExpm1: return "Expm1";
    case kLog: return "Log";
    case kLog1p: return "Log1p";
    case kLog2: return "Log2";
    case kLog10: return "Log10";
    case kSqrt: return "Sqrt";
    case kSin: return "Sin";
    case kCos: return "Cos";
    case kTan: return "Tan";
    case kSinh: return "Sinh";
    case kCosh: return "Cosh";
    case kTanh: return "Tanh";
    case kAsin: return "Asin";
    case kAcos: return "Acos";
    case kAtan: return "Atan";
    case kAsinh: return "Asinh";
    case kAcosh: return "Acosh";
    case kAtanh: return "Atanh";
    case kErf: return "Erf";
    case kAtan2: return "Atan2";
    case kHypot: return "Hypot";
    case kAdd: return "Add";
    case kSubtract: return "Subtract";
    case kMultiply: return "Multiply";
    case kDivide: return "Divide";
    case kFloorDivide: return "FloorDivide";
    case kRemainder: return "Remainder";
    case kPower: return "Power";
    case kMaximum: return "Maximum";
    case kMinimum: return "Minimum";
    case kAnd: return "And";
    case kOr: return "Or";
    case kXor: return "Xor";
    case kShiftLeft: return "ShiftLeft";
    case kShiftRight: return "ShiftRight";
    case kEqual: return "Equal";
    case kNotEqual: return "NotEqual";
    case kLess: return "Less";
    case kLessEqual: return "LessEqual";
    case kSelect: return "Select";
    case kPhilox: return "Philox";
    case kCheckIndex: break;
  }
  // clang-format on
  return fmt::format("check{}.Check", step.operand);
}

std::string SpellState(ir::ReduceOp op, ir::DType term) {
  return fmt::format("{}<{}>", Pick(op, {"Sum", "Product", "Min", "Max", "ArgMin", "ArgMax"}),
                     Spell(term));
}

std::string SpellOperand(ir::Operand operand, int slot, Access access) {
  switch (operand.source) {
    case ir::Source::kBuffer:
      return fmt::format("Buffer<{}, {}, {}>", Spell(operand.dtype), slot, Spell(access));
    case ir::Source::kScalar:
      return fmt::format("Scalar<{}, {}>", Spell(operand.dtype), slot);
    case ir::Source::kPosition:
      return fmt::format("Position<{}>", slot);
    case ir::Source::kErrorSlot:
      break;
  }
  return fmt::format("ErrorSlot<{}>", slot);
}

}  // namespace tensord::kernels::emit
