#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace tensord::runtime {

class Profile;
class Quota;

enum class Counter : uint8_t {
  kBatches,
  kOps,
  kFailedOps,
  kKernelLaunches,
  kKernelCompiles,
  kKernelCacheHits,
  kPlanCacheHits,
  kPlanCacheMisses,
  kAllocations,
  kAllocatedBytes,
  // From here to kUnreadBytes: what is held now.
  kLiveBytes,
  kLiveHandles,
  kProgramBytes,
  kQueuedBatches,
  kQueuedBytes,
  kUnreadBytes,
  kBytesToDevice,
  kBytesFromDevice,
  kBytesBetweenDevices,
  kCpuFallbacks,
  kSpills,
  kDemandLoads,
  kPrefetches,
  kPrefetchHits,
  kWastedPrefetches,
  kBytesSpilled,
  kBytesLoaded,
  kCopiesToGpu,
  kCopiesFromGpu,
  kBytesToGpu,
  kBytesFromGpu,
  kOracleAccesses,
  kOraclePredictions,
  kOracleHits,
  kLoopsReplaced,
  kMergedCalls,
};

inline constexpr auto kCounterNames = std::to_array<std::string_view>({
    "batches",
    "ops",
    "failed_ops",
    "kernel_launches",
    "kernel_compiles",
    "kernel_cache_hits",
    "plan_cache_hits",
    "plan_cache_misses",
    "allocations",
    "allocated_bytes",
    "live_bytes",
    "live_handles",
    "program_bytes",
    "queued_batches",
    "queued_bytes",
    "unread_bytes",
    "bytes_to_device",
    "bytes_from_device",
    "bytes_between_devices",
    "cpu_fallbacks",
    "spills",
    "demand_loads",
    "prefetches",
    "prefetch_hits",
    "wasted_prefetches",
    "bytes_spilled",
    "bytes_loaded",
    "copies_to_gpu",
    "copies_from_gpu",
    "bytes_to_gpu",
    "bytes_from_gpu",
    "oracle_accesses",
    "oracle_predictions",
    "oracle_hits",
    "loops_replaced",
    "merged_calls",
});
static_assert(kCounterNames.size() == static_cast<size_t>(Counter::kMergedCalls) + 1);

using Stats = std::map<std::string, int64_t>;

// What has run on a device.
struct Work {
  // Primitives, fused or not.
  int64_t ops = 0;
  std::chrono::nanoseconds time{};
};

struct Usage {
  Stats counters;
  // In the order of the machine's engines.
  std::vector<Work> devices;
};

// Who work and memory are charged to. A charge also goes to the parent. Thread-safe.
class Account {
 public:
  explicit Account(size_t devices = 0);
  // With no quota of its own, it is under its parent's.
  explicit Account(std::shared_ptr<Account> parent, const Quota* quota = nullptr);

  void Add(Counter counter, int64_t amount = 1) {
    for (Account* account = this; account != nullptr; account = account->parent_.get()) {
      account->counts_[static_cast<size_t>(counter)].fetch_add(amount, std::memory_order_relaxed);
    }
  }

  // One copy over the bus.
  void AddCrossing(bool to_gpu, int64_t bytes) {
    Add(to_gpu ? Counter::kCopiesToGpu : Counter::kCopiesFromGpu);
    Add(to_gpu ? Counter::kBytesToGpu : Counter::kBytesFromGpu, bytes);
  }

  void AddWork(size_t device, const Work& work);

  // Null above the tenants.
  const Quota* quota() const { return quota_; }
  int64_t Get(Counter counter) const { return counts_[static_cast<size_t>(counter)]; }
  // On all devices.
  std::chrono::nanoseconds busy_time() const;
  // With `reset`, all but what is held now then starts again from 0, in this account alone.
  Usage Read(bool reset = false);

  // Where its work is being recorded, if anywhere.
  std::shared_ptr<Profile> profile() const { return is_profiled_ ? LockProfile() : nullptr; }
  void set_profile(const std::shared_ptr<Profile>& profile);

  // Its client has no call open, so its tensors are the first to leave a full accelerator.
  std::atomic<bool> is_away = false;

 private:
  struct WorkSoFar {
    std::atomic<int64_t> ops;
    std::atomic<int64_t> nanoseconds;
  };

  std::shared_ptr<Profile> LockProfile() const;

  std::shared_ptr<Account> parent_;
  const Quota* quota_ = nullptr;
  std::array<std::atomic<int64_t>, kCounterNames.size()> counts_{};
  std::vector<WorkSoFar> work_;
  std::atomic<bool> is_profiled_ = false;
  mutable std::mutex profile_mutex_;
  std::weak_ptr<Profile> profile_;
};

}  // namespace tensord::runtime
