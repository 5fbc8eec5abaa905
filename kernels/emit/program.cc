#include "kernels/emit/program.h"

#include <algorithm>

#include "kernels/ir/attention.h"
#include "kernels/ir/circuit.h"
#include "kernels/ir/pooling.h"

namespace tensord::kernels::emit {
namespace {

int WeightOf(const ir::Instruction& step) {
  using enum ir::ScalarOp;
  if (step.kind != Kind::kScalar) return step.kind == Kind::kGather ? 8 : 2;
  const int words = SizeOf(step.dtype) == 8 ? 2 : 1;
  switch (step.op) {
    case kDivide:
    case kSqrt:
    case kExp:
      return 12 * words;
    case kExpm1:
    case kLog:
    case kLog1p:
    case kLog2:
    case kLog10:
    case kSinh:
    case kCosh:
    case kTanh:
    case kErf:
    case kAsin:
    case kAcos:
    case kAtan:
    case kHypot:
      return 25 * words;
    case kAsinh:
    case kAtanh:
    case kAtan2:
      return 60 * words;
    case kPhilox:
    case kFloorDivide:
    case kRemainder:
      return 60;
    case kSin:
    case kCos:
    case kTan:
    case kAcosh:
    case kPower:
      return 120;
    case kCheckIndex:
      return 10;
    default:
      return 1;
  }
}

}  // namespace

ir::DType OutputOf(const ir::Kernel& kernel) {
  using enum ir::Skeleton;
  if (kernel.skeleton == kTopK || kernel.skeleton == kArgSort || kernel.skeleton == kNonzero) {
    return ir::DType::kInt64;
  }
  if (kernel.skeleton == kAttention) {
    return ir::Attention::OutputOf(ir::Attention::FormOf(kernel), kernel.operands[0].dtype);
  }
  if (kernel.skeleton == kPooling && ir::PoolingForm{kernel.form} == ir::PoolingForm::kArgMax) {
    return ir::DType::kInt64;
  }
  if (kernel.skeleton == kCustom) return static_cast<ir::DType>(kernel.form);
  if (kernel.skeleton == kGrid) return ir::DType::kInt32;
  if (kernel.skeleton == kCircuit) {
    const bool unpacks = ir::CircuitForm{kernel.form} == ir::CircuitForm::kUnpack;
    return unpacks ? ir::DType::kBool : ir::DType::kUInt32;
  }
  return kernel.program.empty() ? kernel.operands[0].dtype : kernel.program.back().dtype;
}

Values Slice(const ir::Kernel& kernel, Values roots, const Values& leaves) {
  for (int value = Last(kernel); value >= 0; --value) {
    if (!roots[value] || leaves[value]) continue;
    for (const int arg : kernel.program[value].args) roots.set(arg);
  }
  return roots;
}

Values Only(int value) { return Values().set(value); }

Values OfKind(const ir::Kernel& kernel, Kind kind) {
  Values values;
  for (int value = 0; value <= Last(kernel); ++value) {
    values[value] = kernel.program[value].kind == kind;
  }
  return values;
}

int Find(const ir::Kernel& kernel, Kind kind) {
  return static_cast<int>(std::ranges::find(kernel.program, kind, &ir::Instruction::kind) -
                          kernel.program.begin());
}

bool Reads(const ir::Kernel& kernel, int value) {
  const ir::Instruction& step = kernel.program[value];
  return (step.kind == Kind::kLoad || step.kind == Kind::kGather) &&
         kernel.operands[step.operand].source != ir::Source::kScalar;
}

int Weight(const ir::Kernel& kernel, const Values& values) {
  int weight = 0;
  for (int value = 0; value <= Last(kernel); ++value) {
    if (values[value]) weight += WeightOf(kernel.program[value]);
  }
  return weight;
}

Sweeps::Sweeps(const ir::Kernel& kernel) : store_of(kernel.program.size(), -1) {
  for (int value = 0; value <= Last(kernel); ++value) {
    const ir::Instruction& step = kernel.program[value];
    varying[value] = !step.per_row && (step.kind == Kind::kScalar || Reads(kernel, value));
    if (step.kind == Kind::kReduce) sweeps.push_back({value, step.args[0]});
  }
  if (!kernel.program.back().per_row) sweeps.push_back({-1, Last(kernel)});

  Values known = ~varying;
  std::vector<size_t> last_use(kernel.program.size());
  for (size_t i = 0; i < sweeps.size(); ++i) {
    const Values used = Slice(kernel, Only(sweeps[i].result), known);
    for (int value = 0; value <= Last(kernel); ++value) {
      if (used[value]) last_use[value] = i;
    }
    sweeps[i].computes = used & ~known;
    known |= used;
  }

  std::vector<size_t> free_from;
  for (size_t i = 0; i < sweeps.size(); ++i) {
    for (int value = 0; value <= Last(kernel); ++value) {
      if (!sweeps[i].computes[value] || last_use[value] == i) continue;
      const ir::DType dtype = kernel.program[value].dtype;
      size_t store = 0;
      while (store < stores.size() && (stores[store] != dtype || free_from[store] > i)) ++store;
      if (store == stores.size()) stores.push_back(dtype);
      free_from.resize(stores.size());
      free_from[store] = last_use[value];
      store_of[value] = static_cast<int>(store);
    }
  }
}

}  // namespace tensord::kernels::emit
