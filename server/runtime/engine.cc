#include "server/runtime/engine.h"

#include <utility>

namespace tensord::runtime {

Engine::Engine(Installation installation, kernels::ThreadPool& compilers)
    : installation_(std::move(installation)),
      info_(device().info()),
      compilers_(compilers),
      pool_(device(), installation_.memory_limit_bytes),
      kernels_(info_.is_accelerator ? kAcceleratorKernelCacheBytes : kKernelCacheBytes) {}

std::shared_ptr<const Compilation> Engine::Compile(
    const std::string& key, const ir::Kernel& kernel,
    const std::shared_ptr<const kernels::Schedule>& schedule, Account& account) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Compilation> known = kernels_.Find(key);
  if (const auto other = under_way_.find(key); other != under_way_.end()) known = other->second;
  if (known != nullptr) {
    account.Add(Counter::kKernelCacheHits);
    return known;
  }
  account.Add(Counter::kKernelCompiles);
  auto compilation = std::make_shared<Compilation>(Compilation{kernels::Fence::Pending()});
  under_way_.emplace(key, compilation);
  lock.unlock();

  if (info_.is_accelerator) {
    compilers_.Post([=, this] { Build(key, kernel, *schedule, compilation); });
  } else {
    Build(key, kernel, *schedule, compilation);
  }
  return compilation;
}

void Engine::Build(const std::string& key, const ir::Kernel& kernel,
                   const kernels::Schedule& schedule,
                   const std::shared_ptr<Compilation>& compilation) {
  const bool is_allowed =
      kernel.skeleton != ir::Skeleton::kCustom || installation_.takes_custom_kernels;
  auto program = is_allowed ? device().Compile(kernel, schedule)
                            : absl::FailedPreconditionError(
                                  "custom kernels are off; the operator of a daemon with one "
                                  "tenant can start it with --custom-kernels");
  const absl::Status status = program.status();
  if (status.ok()) {
    compilation->program = *std::move(program);
    kernels_.Insert(key, compilation, compilation->program->bytes());
  }
  {
    const std::lock_guard lock(mutex_);
    under_way_.erase(key);
  }
  compilation->done.Signal(status);
}

}  // namespace tensord::runtime
