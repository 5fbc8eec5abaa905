#include "kernels/cpu/bytecode.h"

#include <algorithm>
#include <numeric>

#include "kernels/ir/check.h"

namespace tensord::kernels::cpu {
namespace {

using ir::Instruction;
using ir::ScalarOp;
using Kind = Instruction::Kind;
using Step = Bytecode::Step;

Arithmetic ArithmeticOf(const Instruction& instruction) {
  if (instruction.kind != Kind::kScalar || !IsFloating(instruction.dtype)) return Arithmetic::kNone;
  if (instruction.op == ScalarOp::kAdd) return Arithmetic::kAdd;
  if (instruction.op == ScalarOp::kSubtract) return Arithmetic::kSubtract;
  if (instruction.op == ScalarOp::kMultiply) return Arithmetic::kMultiply;
  return instruction.op == ScalarOp::kDivide ? Arithmetic::kDivide : Arithmetic::kNone;
}

class Translator {
 public:
  // The instructions that are `taken` are left alone.
  Translator(const ir::Kernel& kernel, const std::vector<bool>& taken)
      : program_(kernel.program), partner_(program_.size(), kAlone), absorbed_(program_.size()) {
    std::vector<int> uses(program_.size());
    for (const Instruction& instruction : program_) {
      for (const uint16_t arg : instruction.args) ++uses[arg];
    }
    for (size_t position = 0; position < program_.size(); ++position) {
      if (IsCount(program_[position]) && uses[program_[position].args[0]] == 1) {
        absorbed_[program_[position].args[0]] = true;
      }
      const Arithmetic second = ArithmeticOf(program_[position]);
      if (second == Arithmetic::kNone || second == Arithmetic::kDivide || taken[position]) continue;
      for (const int side : {0, 1}) {
        const uint16_t arg = program_[position].args[side];
        const bool free = uses[arg] == 1 && partner_[arg] == kAlone && partner_[position] == kAlone;
        if (!free || ArithmeticOf(program_[arg]) == Arithmetic::kNone) continue;
        partner_[position] = side;
        absorbed_[arg] = true;
      }
    }
  }

  // It runs inside the loop of the instruction that reads it.
  bool absorbed(uint16_t position) const { return absorbed_[position]; }

  Step Translate(uint16_t position) const {
    const Instruction& instruction = program_[position];
    Step step = {.kind = instruction.kind,
                 .per_row = instruction.per_row,
                 .element_size = static_cast<uint8_t>(SizeOf(instruction.dtype)),
                 .operand = instruction.operand,
                 .result = position,
                 .copy = FindCopy(SizeOf(instruction.dtype))};
    std::ranges::copy(instruction.args, step.args.begin());
    step.reads.assign(instruction.args.begin(), instruction.args.end());
    if (ArithmeticOf(instruction) != Arithmetic::kNone) {
      TranslateArithmetic(step);
    } else if (step.kind == Kind::kScalar) {
      step.loop = FindLoop(instruction);
      if (instruction.op == ScalarOp::kCheckIndex) step.args[2] = program_.size() + step.operand;
    } else if (step.kind == Kind::kReduce) {
      if (absorbed(step.args[0])) step.reads[0] = step.args[0] = program_[step.args[0]].args[0];
      step.reducer = FindReducer(instruction.reduction, program_[step.args[0]].dtype);
    }
    return step;
  }

 private:
  static constexpr int kAlone = -1;

  // A sum of booleans that were cast to integers.
  bool IsCount(const Instruction& sum) const {
    if (sum.kind != Kind::kReduce || sum.reduction != ir::ReduceOp::kSum) return false;
    const Instruction& term = program_[sum.args[0]];
    return term.kind == Kind::kScalar && term.op == ScalarOp::kCast && IsInteger(term.dtype) &&
           program_[term.args[0]].dtype == ir::DType::kBool;
  }

  void TranslateArithmetic(Step& step) const {
    const Instruction& instruction = program_[step.result];
    Arithmetic first = ArithmeticOf(instruction);
    Arithmetic second = Arithmetic::kNone;
    if (const int side = partner_[step.result]; side != kAlone) {
      const Instruction& inner = program_[instruction.args[side]];
      second = first == Arithmetic::kSubtract && side == 1 ? Arithmetic::kSubtractFrom : first;
      first = ArithmeticOf(inner);
      step.args = {inner.args[0], inner.args[1], instruction.args[1 - side]};
      step.reads.assign(step.args.begin(), step.args.end());
    }
    const PairLoops loops = FindPair(first, second, instruction.dtype);
    step.loop = loops.plain;
    step.streaming_loop = loops.streaming;
  }

  Loop FindLoop(const Instruction& instruction) const {
    const ir::DType argument = program_[instruction.args.back()].dtype;
    if (instruction.op == ScalarOp::kCast) return FindCast(argument, instruction.dtype);
    if (instruction.op == ScalarOp::kBitcast) return FindCast(argument, argument);
    const Loop math = FindMath(instruction.op, argument);
    const Loop loop = math != nullptr ? math : FindArithmetic(instruction.op, argument);
    TENSORD_CHECK(loop != nullptr);
    return loop;
  }

  const std::vector<Instruction>& program_;
  // Which of an instruction's two args it absorbs.
  std::vector<int> partner_;
  std::vector<bool> absorbed_;
};

void MakeNative(Step& step, const native::Group& group, PairLoops loops) {
  step.is_native = true;
  step.reads.assign(group.reads.begin(), group.reads.end());
  step.loop = loops.plain;
  step.streaming_loop = loops.streaming;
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

void NoteReaders(Bytecode& code) {
  std::vector<Step*> producer(code.instruction_count);
  for (Step& step : code.constants) producer[step.result] = &step;
  for (Step& step : code.steps) {
    producer[step.result] = &step;
    for (const uint16_t arg : step.reads) {
      (step.is_native ? producer[arg]->feeds_native : producer[arg]->feeds_interpreted) = true;
    }
  }
  producer[code.output.result]->feeds_interpreted = true;
}

// Gives each step a register that no value still to be read is in.
void AssignRegisters(Bytecode& code) {
  std::vector<const Step*> last_reader(code.instruction_count);
  std::vector<const Step*> producer(code.instruction_count);
  for (const Step& step : code.steps) {
    producer[step.result] = &step;
    for (const uint16_t arg : step.reads) last_reader[arg] = &step;
  }
  std::vector<uint16_t> free;
  for (Step& step : code.steps) {
    const auto release = [&](bool only_overwritable) {
      for (const uint16_t arg : step.reads) {
        if (producer[arg] == nullptr || last_reader[arg] != &step) continue;
        const bool is_alike = producer[arg]->element_size == step.element_size &&
                              producer[arg]->per_row == step.per_row;
        if (only_overwritable && !is_alike) continue;
        free.push_back(producer[arg]->reg);
        last_reader[arg] = nullptr;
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

Bytecode::Bytecode(const ir::Kernel& kernel, Native mode)
    : skeleton(kernel.skeleton),
      operands(kernel.operands),
      instruction_count(static_cast<int>(kernel.program.size())) {
  native::Grouping grouping;
  if (mode != Native::kNo) {
    grouping = native::FindGroups(kernel, mode == Native::kOneRowTiles);
    native = native::Assemble(grouping.groups);
  }
  if (native.loops.empty()) grouping = {.absorbed = std::vector<bool>(instruction_count)};
  std::vector<bool> taken = grouping.absorbed;
  for (const native::Group& group : grouping.groups) taken[group.root] = true;

  const Translator translator(kernel, taken);
  for (const uint16_t position : RunningOrder(kernel)) {
    if (translator.absorbed(position) || grouping.absorbed[position]) continue;
    output = translator.Translate(position);
    if (taken[position]) {
      const auto group = std::ranges::find(grouping.groups, position, &native::Group::root);
      MakeNative(output, *group, native.loops[group - grouping.groups.begin()]);
    }
    widest_element = std::max<int>(widest_element, output.element_size);
    if (output.kind == Kind::kLoad && operands[output.operand].source == ir::Source::kScalar) {
      output.reg = register_count++;
      constants.push_back(output);
      continue;
    }
    if (output.kind == Kind::kReduce) reduction = steps.size();
    if (output.is_pass()) ++passes;
    steps.push_back(output);
  }
  NoteReaders(*this);
  AssignRegisters(*this);
}

}  // namespace tensord::kernels::cpu
