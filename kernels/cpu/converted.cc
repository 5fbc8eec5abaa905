#include "kernels/cpu/converted.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/program.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/convolution.h"
#include "kernels/ir/pooling.h"

namespace tensord::kernels::cpu {
namespace {

using ir::DType;
using ir::Skeleton;

DType WorkingType(const ir::Kernel& kernel) {
  const DType first = kernel.operands[0].dtype;
  return IsHalf(first) ? DType::kFloat32 : first;
}

bool IsConverted(const ir::Kernel& kernel, const ir::Operand& operand) {
  return IsFloating(operand.dtype) && operand.dtype != WorkingType(kernel);
}

bool RoundsOutput(const ir::Kernel& kernel) {
  const DType first = kernel.operands[0].dtype;
  if (kernel.skeleton == Skeleton::kAttention) {
    return IsHalf(ir::Attention::OutputOf(ir::Attention::FormOf(kernel), first));
  }
  const bool finds_positions = kernel.skeleton == Skeleton::kPooling &&
                               ir::PoolingForm{kernel.form} == ir::PoolingForm::kArgMax;
  return IsHalf(first) && !finds_positions;
}

ir::Kernel OnConverted(const ir::Kernel& kernel) {
  ir::Kernel converted = kernel;
  for (ir::Operand& operand : converted.operands) {
    if (IsConverted(kernel, operand)) operand.dtype = WorkingType(kernel);
  }
  return converted;
}

ir::Shape AttentionOperandShape(const ir::Kernel& kernel, const ir::Attention& sizes,
                                size_t operand) {
  using enum ir::AttentionForm;
  const ir::AttentionForm form = ir::Attention::FormOf(kernel);
  const bool carries_queries = form == kKeyGradient || form == kValueGradient;
  // These two only pass the value along.
  const bool carries_nothing = form == kStatistics || form == kMaskGradient;
  const ir::Shape matrices[] = {
      {sizes.queries, sizes.depth},
      {sizes.keys, sizes.depth},
      {carries_queries ? sizes.queries : sizes.keys, carries_nothing ? 0 : sizes.width},
      {sizes.keys, sizes.value_depth},
      {sizes.queries, sizes.value_depth}};
  const bool is_mask = ir::Attention::HasMask(kernel) && operand + 1 == kernel.operands.size();
  const ir::Shape matrix = is_mask ? ir::Shape{sizes.queries, sizes.keys} : matrices[operand];
  ir::Shape shape = sizes.batch;
  shape.insert(shape.end(), matrix.begin(), matrix.end());
  return shape;
}

// What the operand's strides belong to.
ir::Shape OperandShape(const ir::Kernel& kernel, const Geometry& geometry, size_t operand) {
  if (kernel.skeleton == Skeleton::kMatmul) return geometry.shape;
  if (kernel.skeleton == Skeleton::kAttention) {
    return AttentionOperandShape(kernel, ir::Attention::From(geometry.parameters), operand);
  }
  if (kernel.skeleton == Skeleton::kConvolution) {
    return ShapeOf(ir::FromParameters<ir::Convolution>(geometry.parameters),
                   static_cast<ir::ConvolutionForm>(operand < kernel.form ? operand : operand + 1));
  }
  const auto [planes, y, x] = ir::FromParameters<ir::Pooling>(geometry.parameters);
  return MakesImages(ir::PoolingForm{kernel.form}) ? ir::Shape{planes, y.places, x.places}
                                                   : ir::Shape{planes, y.image, x.image};
}

// A tensor's stand-in, which has its axes in the same order but no gaps, and repeats nothing.
struct Twin {
  Twin(const ir::Shape& shape, const ir::Strides& own) : strides(own) {
    ir::Dims axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::stable_sort(axes, {}, [&](int64_t axis) { return std::abs(own[axis]); });
    for (const int64_t axis : axes) {
      if (shape[axis] == 1 || (own[axis] == 0 && shape[axis] > 0)) continue;
      strides[axis] = std::max<int64_t>(ir::ElementCount(walk), 1);
      walk.insert(walk.begin(), shape[axis]);
      own_walk.insert(own_walk.begin(), own[axis]);
    }
    twin_walk = ir::DenseStrides(walk);
  }

  // In the place of the tensor's own.
  ir::Strides strides;
  // In the scratch memory, in elements.
  int64_t offset = 0;
  // The shape in the order of memory, and the strides of both for that.
  ir::Shape walk;
  ir::Strides own_walk;
  ir::Strides twin_walk;
};

struct ConvertedSchedule : Schedule {
  std::vector<Argument> Operands(const Geometry& geometry, Memory* scratch) const {
    std::vector<Argument> arguments(geometry.operands.begin(), geometry.operands.end());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (operands[i]) arguments[i] = {&operands[i]->strides, 0, scratch, operands[i]->offset};
    }
    return arguments;
  }

  // Its scratch memory comes first.
  std::shared_ptr<const Schedule> inner;
  std::vector<std::optional<Twin>> operands;
  // The output is dense, so its twin has the same strides.
  std::optional<Twin> output;
};

std::unique_ptr<CpuProgram> CompileCast(DType from, DType to) {
  using Kind = ir::Instruction::Kind;
  return CompileFused({.operands = {{ir::Source::kBuffer, from}},
                       .program = {{.kind = Kind::kLoad, .dtype = from},
                                   {.kind = Kind::kScalar, .dtype = to, .args = {0}}}});
}

class ConvertedProgram final : public CpuProgram {
 public:
  ConvertedProgram(const ir::Kernel& kernel, std::unique_ptr<Program> inner)
      : inner_(std::move(inner)) {
    const DType working = WorkingType(kernel);
    for (const ir::Operand& operand : kernel.operands) {
      casts_.push_back(IsConverted(kernel, operand) ? CompileCast(operand.dtype, working)
                                                    : nullptr);
    }
    casts_.push_back(RoundsOutput(kernel) ? CompileCast(working, kernel.operands[0].dtype)
                                          : nullptr);
  }

  int64_t bytes() const override {
    int64_t total = sizeof(*this) + inner_->bytes();
    for (const auto& cast : casts_) total += cast != nullptr ? cast->bytes() : 0;
    return total;
  }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const auto& schedule = static_cast<const ConvertedSchedule&>(args.schedule);
    const auto convert = [&](const CpuProgram& cast, const Twin& twin, Argument own, bool back) {
      if (ir::ElementCount(twin.walk) == 0) return;
      own.strides = &twin.own_walk;
      const Argument other = {&twin.twin_walk, 0, args.scratch, twin.offset};
      const Geometry geometry = {twin.walk,
                                 static_cast<int>(twin.walk.size()),
                                 {back ? &other : &own, 1},
                                 back ? own : other,
                                 0};
      cast.Run({geometry, schedule, nullptr, args.interruption}, crew);
    };
    for (size_t i = 0; i < args.operands.size(); ++i) {
      if (schedule.operands[i]) convert(*casts_[i], *schedule.operands[i], args.operands[i], false);
    }
    if (!crew.ShouldGoOn()) return;

    const std::vector<Argument> operands = schedule.Operands(args, args.scratch);
    LaunchArgs inner = {args, *schedule.inner, args.scratch, args.interruption};
    inner.operands = operands;
    if (schedule.output) {
      inner.output = {args.output.strides, 0, args.scratch, schedule.output->offset};
    }
    static_cast<const CpuProgram&>(*inner_).Run(inner, crew);
    if (schedule.output) convert(*casts_.back(), *schedule.output, args.output, true);
  }

 private:
  std::unique_ptr<Program> inner_;
  // For each operand, and then the output.
  std::vector<std::unique_ptr<CpuProgram>> casts_;
};

}  // namespace

bool NeedsConversion(const ir::Kernel& kernel) {
  constexpr Skeleton kConverting[] = {Skeleton::kMatmul, Skeleton::kConvolution, Skeleton::kPooling,
                                      Skeleton::kAttention};
  return std::ranges::count(kConverting, kernel.skeleton) > 0 &&
         std::ranges::any_of(kernel.operands, [&](const ir::Operand& operand) {
           return IsConverted(kernel, operand);
         });
}

std::shared_ptr<const Schedule> FitConverted(Device& host, const ir::Kernel& kernel,
                                             const Geometry& geometry) {
  auto schedule = std::make_shared<ConvertedSchedule>();
  for (size_t i = 0; i < kernel.operands.size(); ++i) {
    std::optional<Twin>& twin = schedule->operands.emplace_back();
    if (!IsConverted(kernel, kernel.operands[i])) continue;
    twin.emplace(OperandShape(kernel, geometry, i), *geometry.operands[i].strides);
  }
  if (RoundsOutput(kernel)) {
    const ir::Shape rows(geometry.shape.begin(), geometry.shape.begin() + geometry.row_rank);
    schedule->output.emplace(ir::Shape{ir::ElementCount(rows)}, ir::Strides{1});
  }
  const std::vector<Argument> operands = schedule->Operands(geometry, nullptr);
  Geometry converted = geometry;
  converted.operands = operands;
  schedule->inner = host.Fit(OnConverted(kernel), converted);

  const int64_t size = SizeOf(WorkingType(kernel));
  schedule->scratch_bytes = schedule->inner->scratch_bytes;
  const auto make_room = [&](std::optional<Twin>& twin) {
    if (!twin) return;
    twin->offset = RoundUp(schedule->scratch_bytes, kCacheLine) / size;
    schedule->scratch_bytes = (twin->offset + ir::ElementCount(twin->walk)) * size;
  };
  std::ranges::for_each(schedule->operands, make_room);
  make_room(schedule->output);
  schedule->bytes =
      sizeof(ConvertedSchedule) + schedule->inner->bytes + operands.size() * sizeof(Twin);
  return schedule;
}

absl::StatusOr<std::unique_ptr<Program>> CompileConverted(Device& host, const ir::Kernel& kernel,
                                                          const Schedule& schedule) {
  auto inner =
      host.Compile(OnConverted(kernel), *static_cast<const ConvertedSchedule&>(schedule).inner);
  if (!inner.ok()) return inner.status();
  return std::make_unique<ConvertedProgram>(kernel, *std::move(inner));
}

}  // namespace tensord::kernels::cpu
