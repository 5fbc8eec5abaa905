#include "server/runtime/engine.h"

#include <utility>

#include "absl/container/flat_hash_set.h"

namespace tensord::runtime {

absl::StatusOr<std::shared_ptr<const Executable>> Engine::Prepare(
    const graph::Graph& graph, std::span<const plan::Result> results, bool optimize,
    Account& account) {
  std::string key = plan::PlanKey(graph, results, optimize);
  if (auto cached = plans_.Find(key)) {
    account.Add(Counter::kPlanCacheHits);
    return cached;
  }
  account.Add(Counter::kPlanCacheMisses);

  auto executable = std::make_shared<Executable>();
  executable->plan = plan::MakePlan(graph, results, optimize);
  int64_t bytes = executable->plan.bytes();
  // A plan keeps its programs alive after the kernel cache drops them, so it pays for them too.
  absl::flat_hash_set<const kernels::Program*> paid;
  for (const plan::Step& step : executable->plan.steps) {
    Executable::Programs& programs = executable->programs.emplace_back();
    for (size_t i = 0; i < step.launches.size() + (step.base ? 1 : 0); ++i) {
      const plan::Launch& launch = i < step.launches.size() ? step.launches[i] : step.base->copy;
      auto program = Compile(launch.kernel, account);
      if (!program.ok()) return program.status();
      if (paid.insert(program->get()).second) bytes += (*program)->bytes();
      programs.push_back(*std::move(program));
    }
    bytes += sizeof programs;
  }
  plans_.Insert(std::move(key), executable, bytes);
  return executable;
}

absl::StatusOr<std::shared_ptr<const kernels::Program>> Engine::Compile(const ir::Kernel& kernel,
                                                                        Account& account) {
  std::string key = kernel.Key();
  if (auto cached = kernels_.Find(key)) {
    account.Add(Counter::kKernelCacheHits);
    return cached;
  }
  auto compiled = device_->Compile(kernel);
  if (!compiled.ok()) return compiled.status();
  account.Add(Counter::kKernelCompiles);
  std::shared_ptr<const kernels::Program> program = *std::move(compiled);
  kernels_.Insert(std::move(key), program, program->bytes());
  return program;
}

Stats Engine::stats() const {
  return {{"pooled_bytes", pool_.pooled_bytes()},
          {"plan_cache_bytes", plans_.bytes()},
          {"kernel_cache_bytes", kernels_.bytes()}};
}

}  // namespace tensord::runtime
