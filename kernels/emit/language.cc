#include "kernels/emit/language.h"

#include <fmt/format.h>

#include "kernels/ir/check.h"

namespace tensord::kernels::emit {
namespace {

using enum ir::ScalarOp;

template <typename Enum, size_t kCount>
std::string_view Pick(Enum value, const std::string_view (&names)[kCount]) {
  return names[static_cast<size_t>(value)];
}

// The function that both languages have for an op.
std::string_view FunctionOf(const ir::Instruction& step) {
  const bool logical = step.dtype == ir::DType::kBool;
  // clang-format off
  switch (step.op) {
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
    default: TENSORD_CHECK(step.op == kPhilox);
  }
  // clang-format on
  return "Philox";
}

std::string_view ReducerOf(ir::ReduceOp op) {
  return Pick(op, {"Sum", "Product", "Min", "Max", "ArgMin", "ArgMax"});
}

std::string_view CudaType(ir::DType dtype) {
  return Pick(dtype, {"boolean", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16",
                      "bf16", "f32", "f64", "c64", "c128"});
}

std::string CudaCall(const ir::Instruction& step, ir::DType /*from*/, std::string_view arguments) {
  const std::string_view type = CudaType(step.dtype);
  if (step.op == kBitcast) return fmt::format("BitCast<{}>({})", type, arguments);
  if (step.op != kCast) return fmt::format("{}({})", FunctionOf(step), arguments);
  if (step.dtype == ir::DType::kBool) return fmt::format("ToBoolean({})", arguments);
  return fmt::format("Convert<{}>({})", type, arguments);
}

// Whatever is narrower is held in 32 bits, so a device needs no arithmetic for it. A 16-bit float
// is held as its bits.
std::string_view GlslType(ir::DType dtype) {
  return Pick(dtype, {"u32", "i32", "i32", "i32", "i64", "u32", "u32", "u32", "u64", "u32", "u32",
                      "f32", "f64", "c64", "c128"});
}

std::string GlslCall(const ir::Instruction& step, ir::DType from, std::string_view arguments) {
  const std::string_view to = Name(step.dtype);
  if (step.op == kBitcast) return fmt::format("As_{}(Bits({}))", to, arguments);
  if (step.op == kCast) {
    if (from == step.dtype) return std::string(arguments);
    if (!IsHalf(from)) return fmt::format("To_{}({})", to, arguments);
    return fmt::format("To_{}(Widen_{}({}))", to, Name(from), arguments);
  }
  std::string call = fmt::format("{}({})", FunctionOf(step), arguments);
  const bool wraps = IsInteger(step.dtype) && SizeOf(step.dtype) < 4;
  return wraps ? fmt::format("To_{}({})", to, call) : call;
}

}  // namespace

constinit const Language kCuda = {
    .type = CudaType,
    .call = CudaCall,
    .state = [](ir::ReduceOp op,
                ir::DType term) { return fmt::format("{}<{}>", ReducerOf(op), CudaType(term)); },

    .tile_function = "DEVICE Lanes<{}> Compute(const Arguments& a, const Tile& tile)",
    .index_function = "DEVICE i64 ComputeIndex(const Arguments& a, const Site& site)",
    .finish_function =
        "DEVICE Output::Element Finish(const Arguments& a, const Site& site, Reduced v{})",
    .row_function = "DEVICE void ComputeRow(const Arguments& a, const Site& site)",

    .scalar = "Operand{}(a).value",
    .load = "Operand{}(a).Load({})",
    .gather = "Operand{}(a).Gather({}, {})",
    .check = "check{}.Check({})",
    .site_exists = "site.count > 0",
    .lane_exists = "tile.Has(i)",
    .merge_team = "MergeTeam(state{}).Result()",

    .declare_check = "Operand{0} check{0}(a);",
    .declare_lanes = "Lanes<{}> {};",
    .declare_store = "Lanes<{}> {}[kRounds];",
    .define_loaded = "const auto {1} = {2};",
    .start_state = "auto state{1} = {0}::Start();",
    .take_round = "const Tile tile = TileOfRow(a, site, round);",
    .store = "Output(a).Store({}, {});",
    .leave_to_leader = "if (threadIdx.x > 0) return;",
};

constinit const Language kGlsl = {
    .type = GlslType,
    .call = GlslCall,
    .state = [](ir::ReduceOp op,
                ir::DType term) { return fmt::format("{}_{}", ReducerOf(op), Name(term)); },

    .tile_function = "{}[kLanes] Compute(Tile tile)",
    .index_function = "i64 ComputeIndex(Site site)",
    .finish_function = "Output Finish(Site site, Reduced v{})",
    .row_function = "void ComputeRow(Site site)",

    .scalar = "Scalar{}()",
    .load = "Load{}({})",
    .gather = "Gather{}({}, {})",
    .check = "Check({} + 1, {})",
    .site_exists = "site.exists",
    .lane_exists = "tile.sites[i].exists",
    .merge_team = "Result(MergeTeam(state{}, kAlong))",

    .declare_lanes = "{} {}[kLanes];",
    .declare_store = "{} {}[kRounds][kLanes];",
    .define_loaded = "const {} {}[kLanes] = {};",
    .start_state = "{0} state{1}; Start(state{1});",
    .take_round = "const Tile tile = TileOfRow(site, round);",
    .store = "Store({}, {});",
    .leave_to_leader = "if (Place().x > 0) return;",
};

}  // namespace tensord::kernels::emit
