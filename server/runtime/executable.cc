#include "server/runtime/executable.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace tensord::runtime {
namespace {

// What handing an accelerator one launch costs the host.
constexpr double kLaunchWork = 1 << 13;

kernels::Argument Outline(const plan::View& view) {
  const bool strided = view.source == ir::Source::kBuffer || view.source == ir::Source::kPosition;
  return {strided ? &view.strides : nullptr, view.index_stride};
}

size_t KernelCount(const plan::Step& step) {
  return step.launches.size() + (step.base_copy() ? 1 : 0);
}

const plan::Launch& LaunchOf(const plan::Step& step, size_t kernel) {
  return kernel < step.launches.size() ? step.launches[kernel] : *step.base_copy();
}

std::shared_ptr<const kernels::Schedule> Fit(Engine& engine, const plan::Launch& launch) {
  absl::InlinedVector<kernels::Argument, 8> operands;
  for (const plan::View& operand : launch.operands) operands.push_back(Outline(operand));
  return engine.device().Fit(launch.kernel, {launch.shape, launch.row_rank, operands,
                                             Outline(launch.output), launch.k, launch.parameters});
}

}  // namespace

Executable::Kernels KernelsForHost(Machine& machine, const plan::Step& step, Account& account) {
  Engine& host = machine[machine.host()];
  Executable::Kernels kernels;
  while (kernels.size() < KernelCount(step)) {
    const plan::Launch& launch = LaunchOf(step, kernels.size());
    const auto schedule = Fit(host, launch);
    kernels.push_back({schedule, host.Compile(launch.kernel.Key() + schedule->variant,
                                              launch.kernel, schedule, account)});
  }
  return kernels;
}

Preparation::Preparation(Machine& machine, const graph::Graph& graph, std::string structure,
                         std::span<const plan::Result> results, bool optimize,
                         const plan::Circumstances& circumstances, Account& account)
    : machine_(machine),
      account_(account),
      key_(plan::PlanKey(std::move(structure), results, optimize, circumstances)),
      executable_(machine.plans().Find(key_)) {
  account.Add(executable_ ? Counter::kPlanCacheHits : Counter::kPlanCacheMisses);
  if (executable_ != nullptr) return;
  executable_ = draft_ = std::make_shared<Executable>();
  draft_->plan = plan::MakePlan(graph, results, optimize, circumstances);
  draft_->kernels.resize(draft_->plan.steps.size());
}

Pause Preparation::Advance(Task::Turn turn, const StopCheck& interruption) {
  if (draft_ == nullptr) return std::nullopt;
  // A GPU's libraries may load code the first time that they see a shape.
  if (turn == Task::Turn::kBrief && machine_.compilers() > 0) return kernels::Fence();
  std::erase_if(compiling_, std::mem_fn(&kernels::Fence::passed));
  const Clock::time_point end_of_turn = Clock::now() + Task::kFullTurn;
  for (; next_step_ < draft_->kernels.size(); ++next_step_) {
    const plan::Step& step = draft_->plan.steps[next_step_];
    Executable::Kernels& kernels = draft_->kernels[next_step_];
    while (kernels.size() < KernelCount(step)) {
      if (absl::Status stop = interruption(); !stop.ok()) {
        kernels.push_back(
            {nullptr, std::make_shared<Compilation>(Compilation{kernels::Fence(std::move(stop))})});
        continue;
      }
      if (std::ssize(compiling_) >= std::max(machine_.compilers(), 1)) return compiling_.front();
      Engine& engine = machine_[step.on_host ? machine_.host() : step.device];
      kernels.push_back(Request(engine, LaunchOf(step, kernels.size())));
    }
    if (step.origin) draft_->host_work += static_cast<double>(step.type.bytes());
    if (step.call) draft_->host_work = std::numeric_limits<double>::infinity();
    if (Clock::now() > end_of_turn) {
      ++next_step_;
      return kernels::Fence();
    }
  }
  if (!compiling_.empty()) return compiling_.front();
  Publish();
  return std::nullopt;
}

Executable::Kernel Preparation::Request(Engine& engine, const plan::Launch& launch) {
  auto schedule = Fit(engine, launch);
  const auto [entry, added] =
      requested_.try_emplace({&engine, launch.kernel.Key() + schedule->variant});
  std::shared_ptr<const Compilation>& compilation = entry->second;
  if (added) {
    compilation = engine.Compile(entry->first.second, launch.kernel, schedule, account_);
    if (!compilation->done.passed()) compiling_.push_back(compilation->done);
  } else {
    account_.Add(Counter::kKernelCacheHits);
  }
  draft_->host_work += engine.info().is_accelerator ? kLaunchWork : launch.work();
  return {std::move(schedule), compilation};
}

// A plan with a kernel that failed is not kept, so that the next batch tries again.
void Preparation::Publish() {
  const std::shared_ptr<Executable> executable = std::move(draft_);
  int64_t bytes = executable->plan.bytes();
  // A plan keeps its programs alive after the kernel cache drops them, so it pays for them too.
  for (const auto& [key, compilation] : requested_) {
    if (compilation->program != nullptr) bytes += compilation->program->bytes();
  }
  for (const Executable::Kernels& kernels : executable->kernels) {
    bytes += sizeof kernels;
    for (const auto& [schedule, compilation] : kernels) {
      if (compilation->program == nullptr) return;
      bytes += schedule->bytes;
    }
  }
  machine_.plans().Insert(std::move(key_), executable, bytes);
}

}  // namespace tensord::runtime
