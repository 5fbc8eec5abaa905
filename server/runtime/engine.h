#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/device.h"
#include "server/plan/plan.h"
#include "server/runtime/account.h"
#include "server/runtime/buffer_pool.h"
#include "server/runtime/lru_cache.h"

namespace tensord::runtime {

// A plan with its kernels compiled.
struct Executable {
  using Programs = absl::InlinedVector<std::shared_ptr<const kernels::Program>, 2>;

  plan::Plan plan;
  // For each step: one for each launch, then one for the copy of its base.
  std::vector<Programs> programs;
};

// A device, with the memory pool and the caches that its sessions share. Thread-safe.
class Engine {
 public:
  static constexpr int64_t kPlanCacheBytes = 64 << 20;
  static constexpr int64_t kKernelCacheBytes = 16 << 20;

  Engine(std::unique_ptr<kernels::Device> device, int64_t memory_limit_bytes)
      : device_(std::move(device)), pool_(*device_, memory_limit_bytes) {}

  kernels::Device& device() const { return *device_; }
  BufferPool& pool() { return pool_; }

  absl::StatusOr<std::shared_ptr<const Executable>> Prepare(const graph::Graph& graph,
                                                            std::span<const plan::Result> results,
                                                            bool optimize, Account& account);

  Stats stats() const;

 private:
  absl::StatusOr<std::shared_ptr<const kernels::Program>> Compile(const ir::Kernel& kernel,
                                                                  Account& account);

  std::unique_ptr<kernels::Device> device_;
  BufferPool pool_;
  LruCache<Executable> plans_{kPlanCacheBytes};
  LruCache<kernels::Program> kernels_{kKernelCacheBytes};
};

}  // namespace tensord::runtime
