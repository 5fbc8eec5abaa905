#include "kernels/ir/gaps.h"

#include <algorithm>

#include "kernels/bytes/job.h"
#include "kernels/ir/gates.h"
#include "kernels/ir/windows.h"

namespace tensord::ir {
namespace {

// That one thread of a reduction or a row kernel must be able to take.
constexpr int64_t kElementsInThread = 64;

// It takes a double to multiply floats up without overflowing on the way.
bool MultipliesInFloat64(ReduceOp op, DType dtype) {
  return op == ReduceOp::kProduct && IsFloating(dtype);
}

std::string_view ForNumbers(const Gaps& gaps, DType dtype) {
  if (!IsInexact(dtype)) return {};
  if (PartOf(dtype) == DType::kFloat64) return gaps.float64 ? "IEEE float64" : "";
  return gaps.float32 ? "IEEE float32" : "";
}

std::string_view ForMemory(const Gaps& gaps, DType dtype) {
  if (gaps.bytes && SizeOf(dtype) == 1) return "8-bit storage";
  return gaps.shorts && SizeOf(dtype) == 2 ? "16-bit storage" : "";
}

std::string_view ForInstruction(const Gaps& gaps, const Instruction& step) {
  if (gaps.float64_transcendentals && step.kind == Instruction::Kind::kScalar &&
      step.dtype == DType::kFloat64 && IsTranscendental(step.op)) {
    return "float64 transcendentals";
  }
  const bool widens =
      step.kind == Instruction::Kind::kReduce && MultipliesInFloat64(step.reduction, step.dtype);
  return ForNumbers(gaps, widens ? DType::kFloat64 : step.dtype);
}

}  // namespace

bool Gaps::Lacks(Skeleton skeleton) const { return std::ranges::count(skeletons, skeleton) > 0; }

std::string_view Gaps::Find(const Kernel& kernel, std::span<const int64_t> parameters) const {
  using enum Skeleton;
  if (Lacks(kernel.skeleton) || (kernel.skeleton == kGates && gate_gradients &&
                                 GatesForm{kernel.form} == GatesForm::kGradients)) {
    return "such a kernel";
  }
  std::string_view gap;
  const auto note = [&](std::string_view found) { gap = gap.empty() ? found : gap; };
  for (const auto [source, dtype] : kernel.operands) {
    note(ForNumbers(*this, dtype));
    if (source == Source::kBuffer) note(ForMemory(*this, dtype));
    if (checks && (source == Source::kErrorSlot || kernel.skeleton == kBytes)) {
      note("64-bit atomics");
    }
    if (kernel.skeleton == kScan && MultipliesInFloat64(kernel.reduction, dtype)) {
      note(ForNumbers(*this, DType::kFloat64));
    }
  }
  for (const Instruction& step : kernel.program) note(ForInstruction(*this, step));
  if (!kernel.program.empty()) note(ForMemory(*this, kernel.program.back().dtype));
  if (kernel.skeleton == kBytes) {
    const auto job = FromParameters<kernels::bytes::Job>(parameters);
    if (job.reduces()) note(ForNumbers(*this, static_cast<DType>(job.term)));
    if (job.reduces()) note(ForMemory(*this, static_cast<DType>(job.term)));
  }
  const bool has_rows = kernel.skeleton == kReduce || kernel.skeleton == kRow;
  if (LoopTurns(kernel) * (has_rows ? kElementsInThread : 1) > most_turns) note("loops so long");
  const auto is_lengthy = [](const Instruction& step) {
    return step.kind == Instruction::Kind::kScalar ? IsLengthy(step.op)
                                                   : step.kind == Instruction::Kind::kReduce;
  };
  if (std::ranges::count_if(kernel.program, is_lengthy) > most_lengthy) note("programs so long");
  return gap;
}

bool IsLengthy(ScalarOp op) {
  using enum ScalarOp;
  return IsTranscendental(op) || op == kSqrt || op == kDivide || op == kFloorDivide ||
         op == kRemainder || op == kPhilox;
}

int64_t LoopTurns(const Kernel& kernel) {
  using enum ScalarOp;
  int64_t turns = 0;
  for (const Instruction& step : kernel.program) {
    if (step.kind != Instruction::Kind::kScalar) continue;
    if (step.op == kPower && IsInteger(step.dtype)) turns += int64_t{8} * SizeOf(step.dtype);
    // A long division, across the whole range of exponents.
    if ((step.op == kRemainder || step.op == kFloorDivide) && IsFloating(step.dtype)) {
      turns += step.dtype == DType::kFloat64 ? 192 : 8;
    }
  }
  return turns;
}

}  // namespace tensord::ir
