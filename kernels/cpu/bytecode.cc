#include "kernels/cpu/bytecode.h"

#include <algorithm>
#include <numeric>

#include "kernels/ir/check.h"

namespace tensord::kernels::cpu {
namespace {

using ir::Instruction;
using Kind = Instruction::Kind;

Loop FindLoop(const Instruction& instruction, ir::DType argument) {
  if (instruction.op == ir::ScalarOp::kCast) return FindCast(argument, instruction.dtype);
  const Loop math = FindMath(instruction.op, argument);
  const Loop loop = math != nullptr ? math : FindArithmetic(instruction.op, argument);
  TENSORD_CHECK(loop != nullptr);
  return loop;
}

Bytecode::Step Translate(const ir::Kernel& kernel, uint16_t position) {
  const Instruction& instruction = kernel.program[position];
  Bytecode::Step step = {.kind = instruction.kind,
                         .per_row = instruction.per_row,
                         .element_size = static_cast<uint8_t>(SizeOf(instruction.dtype)),
                         .operand = instruction.operand,
                         .result = position,
                         .copy = FindCopy(SizeOf(instruction.dtype))};
  std::ranges::copy(instruction.args, step.args.begin());
  if (step.kind == Kind::kScalar) {
    step.loop = FindLoop(instruction, kernel.program[instruction.args.back()].dtype);
    if (instruction.op == ir::ScalarOp::kCheckIndex) {
      step.args[2] = kernel.program.size() + instruction.operand;
    }
  } else if (step.kind == Kind::kReduce) {
    step.reducer = FindReducer(instruction.reduction, kernel.program[step.args[0]].dtype);
  }
  return step;
}

std::vector<uint16_t> RunningOrder(const ir::Kernel& kernel) {
  std::vector<uint16_t> order(kernel.program.size());
  std::iota(order.begin(), order.end(), 0);
  if (kernel.skeleton == ir::Skeleton::kReduce) {
    std::ranges::stable_sort(order, {}, [&](uint16_t position) {
      const Instruction& instruction = kernel.program[position];
      return !instruction.per_row ? 0 : instruction.kind == Kind::kReduce ? 1 : 2;
    });
  }
  return order;
}

// Gives each step a register that no value still to be read is in.
void AssignRegisters(const ir::Kernel& kernel, Bytecode& code) {
  constexpr int kNever = -1;
  std::vector<int> last_use(kernel.program.size(), kNever);
  std::vector<const Bytecode::Step*> producer(kernel.program.size());
  for (const Bytecode::Step& step : code.steps) {
    producer[step.result] = &step;
    for (const uint16_t arg : kernel.program[step.result].args) last_use[arg] = step.result;
  }
  std::vector<uint16_t> free;
  for (Bytecode::Step& step : code.steps) {
    const auto release = [&](bool only_overwritable) {
      for (const uint16_t arg : kernel.program[step.result].args) {
        if (producer[arg] == nullptr || last_use[arg] != step.result) continue;
        if (only_overwritable && producer[arg]->element_size != step.element_size) continue;
        free.push_back(producer[arg]->reg);
        last_use[arg] = kNever;
      }
    };
    if (step.kind == Kind::kScalar) release(true);
    if (free.empty()) free.push_back(code.register_count++);
    step.reg = free.back();
    free.pop_back();
    release(false);
  }
}

}  // namespace

Bytecode::Bytecode(const ir::Kernel& kernel)
    : skeleton(kernel.skeleton),
      operands(kernel.operands),
      instruction_count(static_cast<int>(kernel.program.size())) {
  for (const uint16_t position : RunningOrder(kernel)) {
    output = Translate(kernel, position);
    widest_element = std::max<int>(widest_element, output.element_size);
    if (output.kind == Kind::kLoad && operands[output.operand].source == ir::Source::kScalar) {
      output.reg = register_count++;
      constants.push_back(output);
      continue;
    }
    if (output.kind == Kind::kReduce) {
      reduction = steps.size();
      reduced_element_size = SizeOf(kernel.program[output.args[0]].dtype);
    }
    steps.push_back(output);
  }
  AssignRegisters(kernel, *this);
}

}  // namespace tensord::kernels::cpu
