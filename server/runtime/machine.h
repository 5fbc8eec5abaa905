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
#include "server/plan/costs.h"
#include "server/runtime/call_lines.h"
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
  // A session that names no device is on "auto", rather than pinned.
  bool auto_is_default = false;
  // By accelerator. Any that is left out is typical.
  std::vector<plan::Costs> costs;
};

// Adds to an accelerator's failure that the host could not take its place.
absl::Status WithNoRoomOnHost(const absl::Status& failure);

// The daemon's devices, and the plans that span them. The accelerators are numbered first, then an
// automatic twin of each, and last the host. Thread-safe.
class Machine {
 public:
  static constexpr int64_t kPlanCacheBytes = 64 << 20;
  static constexpr int64_t kTraceCacheBytes = 128 << 20;

  Machine(Hardware hardware, int threads);
  ~Machine();

  Engine& operator[](graph::DeviceId id) { return *engine_of_[id]; }
  const Engine& operator[](graph::DeviceId id) const { return *engine_of_[id]; }
  graph::DeviceId host() const { return traits_.size() - 1; }
  const std::deque<Engine>& engines() const { return engines_; }
  // By DeviceId.
  std::span<const std::string> names() const { return names_; }
  // One for each engine.
  std::vector<std::string_view> hardware_names() const;
  bool auto_is_default() const { return auto_is_default_; }
  std::span<const Hardware::PassedOver> passed_over() const { return passed_over_; }
  kernels::LruCache<const Executable>& plans() { return plans_; }
  ops::TraceCache& traces() { return traces_; }
  CallLines& call_lines() { return call_lines_; }
  std::span<const graph::DeviceTraits> traits() const { return traits_; }
  std::span<const plan::Costs> costs() const { return costs_; }
  // How many kernels can compile at once.
  int compilers() const { return compilers_->size(); }

  // For a session whose device is `home`, which the empty name means.
  absl::StatusOr<graph::DeviceId> Find(std::string_view name, graph::DeviceId home) const;
  // What "auto" means to such a session: the host, if there is no accelerator.
  graph::DeviceId AutomaticFor(graph::DeviceId home) const;
  // The least loaded of those that fit: a name, a kind such as "cuda", "auto", or "" for a
  // default.
  absl::StatusOr<graph::DeviceId> Choose(std::string_view wish) const;

  // Drops replicas on the host that an accelerator other than `spared` has too, until the host has
  // so much room. False if there were none.
  bool Shed(int64_t host_bytes, const Residency* spared = nullptr);
  // It does that if it must.
  absl::StatusOr<BlockPtr> AllocateOnHost(int64_t bytes, kernels::Device* pinner = nullptr);
  // For a tensor that comes from outside, and so spills no other: a block of the device, or else
  // of the host. With `prefers_host`, the other way round.
  absl::StatusOr<BlockPtr> Lodge(graph::DeviceId device, int64_t bytes, bool prefers_host);
  // The engine whose streams reach this block of the buffer.
  Engine& HolderOf(const Buffer& buffer, const Block& block);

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
  std::vector<plan::Costs> costs_;
  std::unique_ptr<kernels::ThreadPool> compilers_;
  std::deque<Engine> engines_;
  std::vector<Engine*> engine_of_;
  const bool auto_is_default_;
  kernels::LruCache<const Executable> plans_{kPlanCacheBytes};
  ops::TraceCache traces_{kTraceCacheBytes};
  CallLines call_lines_;
};

}  // namespace tensord::runtime
