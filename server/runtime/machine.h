#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/lru_cache.h"
#include "server/ops/call.h"
#include "server/runtime/engine.h"

namespace tensord::runtime {

struct Executable;

// What the daemon found when it started.
struct Hardware {
  // A device, or a whole kind, that it does not use.
  struct PassedOver {
    std::string name;
    std::string reason;
  };

  // At least one is a default, and the last is the host.
  std::vector<Installation> devices;
  std::vector<PassedOver> passed_over;
};

// The daemon's devices, and the plans that span them. Thread-safe.
class Machine {
 public:
  static constexpr int64_t kPlanCacheBytes = 64 << 20;
  static constexpr int64_t kTraceCacheBytes = 128 << 20;

  Machine(Hardware hardware, int threads);
  ~Machine();

  Engine& operator[](graph::DeviceId id) { return engines_[id]; }
  const Engine& operator[](graph::DeviceId id) const { return engines_[id]; }
  graph::DeviceId host() const { return engines_.size() - 1; }
  const std::deque<Engine>& engines() const { return engines_; }
  std::span<const std::string> names() const { return names_; }
  std::span<const Hardware::PassedOver> passed_over() const { return passed_over_; }
  kernels::LruCache<const Executable>& plans() { return plans_; }
  ops::TraceCache& traces() { return traces_; }
  std::span<const graph::DeviceTraits> traits() const { return traits_; }
  // How many kernels can compile at once.
  int compilers() const { return compilers_->size(); }

  absl::StatusOr<graph::DeviceId> Find(std::string_view name) const;
  // The least loaded of those that fit: a name, a kind such as "cuda", or "" or "auto" for a
  // default.
  absl::StatusOr<graph::DeviceId> Choose(std::string_view wish) const;

  // Passes, with the cause, when the first device fails for good.
  const kernels::Fence& lost() const { return lost_; }
  // Gives the devices back what has not been reused since `cutoff`.
  void Trim(Clock::time_point cutoff);
  Stats stats() const;

 private:
  absl::Status NoSuchDevice(std::string_view name) const;

  const kernels::Fence lost_ = kernels::Fence::Pending();
  std::atomic_flag losing_;
  std::vector<Hardware::PassedOver> passed_over_;
  std::vector<std::string> names_;
  std::vector<graph::DeviceTraits> traits_;
  std::unique_ptr<kernels::ThreadPool> compilers_;
  std::deque<Engine> engines_;
  kernels::LruCache<const Executable> plans_{kPlanCacheBytes};
  ops::TraceCache traces_{kTraceCacheBytes};
};

}  // namespace tensord::runtime
