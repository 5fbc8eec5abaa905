#include "kernels/cpu/native/groups.h"

#include <algorithm>

namespace tensord::kernels::cpu::native {
namespace {

using ir::Instruction;
using Kind = Instruction::Kind;

// So few that their values all but always fit in the registers.
constexpr int kMostGrouped = 20;

bool IsNative(const ir::Kernel& kernel, const Instruction& step) {
  if (step.kind != Kind::kScalar || step.per_row || step.dtype != ir::DType::kFloat32) return false;
  if (step.op != ir::ScalarOp::kSelect) return HasTerm(step.op);
  const Instruction& test = kernel.program[step.args[0]];
  return test.kind == Kind::kScalar && IsComparison(test.op) &&
         kernel.program[test.args[0]].dtype == ir::DType::kFloat32;
}

class Grouper {
 public:
  Grouper(const ir::Kernel& kernel, bool one_row)
      : kernel_(kernel), program_(kernel.program), one_row_(one_row) {}

  // From the end: an instruction joins the group that reads it, if nothing else does.
  Grouping Run() {
    Grouping grouping = {.absorbed = std::vector<bool>(program_.size())};
    std::vector<int> sizes(program_.size());
    readers_.back() = kSeveral;
    for (auto position = static_cast<uint16_t>(program_.size()); position-- > 0;) {
      int& reader = readers_[position];
      const bool is_native = IsNative(kernel_, program_[position]);
      const bool joins = is_native && reader >= 0 && sizes[reader] < kMostGrouped;
      grouping.absorbed[position] = joins || reader == kNobody;
      if (reader == kNobody) continue;
      reader = joins ? reader : is_native ? position : kSeveral;
      if (is_native) ++sizes[reader];
      if (is_native && !joins) grouping.groups.push_back({position});
      for (const uint16_t arg : is_native ? ArgsOf(position) : AsList(program_[position].args)) {
        readers_[arg] = readers_[arg] == kNobody || readers_[arg] == reader ? reader : kSeveral;
      }
    }
    for (Group& group : grouping.groups) {
      std::vector<Term> terms(program_.size());
      group.term = Build(group.root, group, terms);
    }
    return grouping;
  }

 private:
  static constexpr int kNobody = -1;
  static constexpr int kSeveral = -2;

  static std::vector<uint16_t> AsList(const auto& args) { return {args.begin(), args.end()}; }

  // A select makes its own comparison, and a row's value need not be spread.
  std::vector<uint16_t> ArgsOf(uint16_t position) const {
    const Instruction& step = program_[position];
    std::vector<uint16_t> args = AsList(step.args);
    if (step.op == ir::ScalarOp::kSelect) {
      const Instruction& test = program_[args[0]];
      args = {test.args[0], test.args[1], args[1], args[2]};
    }
    for (uint16_t& arg : args) {
      if (one_row_ && program_[arg].kind == Kind::kExpand) arg = program_[arg].args[0];
    }
    return args;
  }

  Term Build(uint16_t position, Group& group, std::vector<Term>& terms) const {
    Term& term = terms[position];
    if (term != nullptr) return term;
    if (readers_[position] != group.root) return term = Read(position, group);
    const Instruction& step = program_[position];
    std::vector<Term> args;
    for (const uint16_t arg : ArgsOf(position)) args.push_back(Build(arg, group, terms));
    return term = step.op == ir::ScalarOp::kSelect ? SelectBy(program_[step.args[0]].op, args)
                                                   : TermOf(step.op, args);
  }

  Term Read(uint16_t position, Group& group) const {
    const Instruction& step = program_[position];
    const bool loads = step.kind == Kind::kLoad;
    const bool is_uniform =
        step.per_row || (loads && kernel_.operands[step.operand].source == ir::Source::kScalar);
    group.reads.push_back(position);
    if (loads && !is_uniform) group.ahead.push_back(program_.size() + step.operand);
    return std::make_shared<Node>(
        Node{is_uniform ? Node::Op::kUniform : Node::Op::kTile, position});
  }

  const ir::Kernel& kernel_;
  const std::vector<Instruction>& program_;
  const bool one_row_;
  // By instruction: the root of the one group that reads it, and once it is passed, that has it.
  std::vector<int> readers_ = std::vector<int>(program_.size(), kNobody);
};

}  // namespace

bool HasGroups(const ir::Kernel& kernel) {
  return std::ranges::any_of(kernel.program,
                             [&](const auto& step) { return IsNative(kernel, step); });
}

Grouping FindGroups(const ir::Kernel& kernel, bool one_row) {
  return Grouper(kernel, one_row).Run();
}

}  // namespace tensord::kernels::cpu::native
