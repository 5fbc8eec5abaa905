#include "server/plan/costs.h"

#include <algorithm>

namespace tensord::plan {
namespace {

using ir::ScalarOp;
using ir::Skeleton;

// Fewer elements occupy one of a GPU's multiprocessors, which is no faster than one of the host's
// cores, however long the program is.
constexpr int64_t kFewestForGpu = 1024;

// In simple instructions.
double Weight(const ir::Instruction& instruction) {
  constexpr double kFunction = 8;
  if (instruction.kind != ir::Instruction::Kind::kScalar) return 1;
  const ScalarOp op = instruction.op;
  const bool is_function = (op >= ScalarOp::kExp && op <= ScalarOp::kHypot) ||
                           (op >= ScalarOp::kFloorDivide && op <= ScalarOp::kPower) ||
                           op == ScalarOp::kPhilox;
  return is_function ? kFunction : 1;
}

bool Multiplies(const ir::Kernel& kernel) {
  return (kernel.skeleton == Skeleton::kMatmul && IsFloating(kernel.operands[0].dtype)) ||
         kernel.skeleton == Skeleton::kConvolution || kernel.skeleton == Skeleton::kAttention;
}

// The different elements that a launch reaches through a view.
double Reached(const Launch& launch, const View& view) {
  double count = 1;
  for (size_t axis = 0; axis < launch.shape.size(); ++axis) {
    if (view.strides[axis] != 0 || view.index_stride != 0) {
      count *= static_cast<double>(launch.shape[axis]);
    }
  }
  return count;
}

double BytesRead(const Launch& launch, std::span<const BufferUse> buffers) {
  const bool follows_shape = launch.kernel.skeleton < Skeleton::kRoutine;
  double bytes = 0;
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    const View& view = launch.operands[i];
    if (view.source != ir::Source::kBuffer) continue;
    bytes += follows_shape ? Reached(launch, view) * SizeOf(launch.kernel.operands[i].dtype)
                           : static_cast<double>(buffers[view.slot].bytes);
  }
  return bytes;
}

Estimate EstimateOf(const Launch& launch, double bytes, const Costs& costs) {
  const ir::Kernel& kernel = launch.kernel;
  double weight = 1;
  for (const ir::Instruction& instruction : kernel.program) weight += Weight(instruction);
  const double work = launch.work() * weight / static_cast<double>(kernel.program.size() + 1);
  const auto seconds = [&](const Speed& speed) {
    return bytes / speed.memory + work / (Multiplies(kernel) ? speed.products : speed.arithmetic);
  };
  const bool is_narrow = !kernel.program.empty() && ir::ElementCount(launch.shape) < kFewestForGpu;
  return {costs.cpu.launch + seconds(costs.cpu),
          costs.gpu.launch + seconds(is_narrow ? costs.cpu : costs.gpu)};
}

}  // namespace

Estimate EstimateOf(const Step& step, std::span<const BufferUse> buffers, const Costs& costs) {
  const auto whole = static_cast<double>(step.type.bytes());
  if (step.origin) return {costs.cpu.launch + 2 * whole / costs.cpu.memory, costs.gpu.launch};
  Estimate total;
  for (const Launch& launch : step.launches) {
    const double written = step.base ? Reached(launch, launch.output) * SizeOf(step.type.dtype)
                                     : whole / static_cast<double>(step.launches.size());
    const Estimate own = EstimateOf(launch, BytesRead(launch, buffers) + written, costs);
    total.cpu += own.cpu;
    total.gpu += own.gpu;
  }
  return total;
}

}  // namespace tensord::plan
