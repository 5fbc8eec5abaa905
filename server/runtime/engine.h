#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "kernels/device.h"
#include "kernels/lru_cache.h"
#include "kernels/thread_pool.h"
#include "server/runtime/account.h"
#include "server/runtime/buffer_pool.h"
#include "server/runtime/pacer.h"
#include "server/runtime/residency.h"

namespace tensord::runtime {

// A device as the daemon was told to use it.
struct Installation {
  std::unique_ptr<kernels::Device> device;
  int64_t memory_limit_bytes = 0;
  // A session that names no device may get this one.
  bool is_default = true;
  bool takes_custom_kernels = false;
};

// A kernel's program, once `done` has succeeded.
struct Compilation {
  kernels::Fence done;
  std::unique_ptr<kernels::Program> program;
};

// A device, with the memory pool and the kernel cache that its sessions share. Thread-safe.
class Engine {
 public:
  static constexpr int64_t kKernelCacheBytes = 16 << 20;
  // Machine code takes more room than the CPU's bytecode, and far longer to make again.
  static constexpr int64_t kAcceleratorKernelCacheBytes = 128 << 20;

  Engine(Installation installation, kernels::ThreadPool& compilers);

  kernels::Device& device() const { return *installation_.device; }
  const kernels::DeviceInfo& info() const { return info_; }
  bool is_default() const { return installation_.is_default; }
  BufferPool& pool() { return pool_; }
  const BufferPool& pool() const { return pool_; }
  // Both are null for the host.
  Residency* residency() const { return residency_.get(); }
  Pacer* pacer() const { return pacer_.get(); }
  // For an accelerator. The host's pool must last until StopSpilling.
  void SpillTo(Engine& host) {
    residency_ = std::make_unique<Residency>(device(), pool_, host.pool_);
  }
  void StopSpilling() { residency_.reset(); }
  int64_t kernel_cache_bytes() const { return kernels_.bytes(); }

  // For an accelerator it returns at once, and the compiler's threads do the work. Those who ask
  // with one key meanwhile share it.
  std::shared_ptr<const Compilation> Compile(
      const std::string& key, const ir::Kernel& kernel,
      const std::shared_ptr<const kernels::Schedule>& schedule, Account& account);

  // How many have it as their default, and how many are using it now.
  std::atomic<int> sessions = 0;
  std::atomic<int> running_batches = 0;

 private:
  void Build(const std::string& key, const ir::Kernel& kernel, const kernels::Schedule& schedule,
             const std::shared_ptr<Compilation>& compilation);

  const Installation installation_;
  const kernels::DeviceInfo& info_;
  kernels::ThreadPool& compilers_;
  BufferPool pool_;
  std::unique_ptr<Residency> residency_;
  const std::unique_ptr<Pacer> pacer_ = info_.is_accelerator ? std::make_unique<Pacer>() : nullptr;
  kernels::LruCache<const Compilation> kernels_;

  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Compilation>> under_way_;
};

}  // namespace tensord::runtime
