#include "server/runtime/machine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "server/graph/error.h"

namespace tensord::runtime {
namespace {

int CompilerThreads(const Hardware& hardware, int threads) {
  const bool needed = std::ranges::any_of(hardware.devices, [](const Installation& installed) {
    return installed.device->info().is_accelerator;
  });
  return needed ? std::clamp(threads, 2, 16) : 0;
}

// A running batch weighs as much as a sixteenth of the memory. Idle sessions break ties.
std::pair<int64_t, int> LoadOf(const Engine& engine) {
  const BufferPool& pool = engine.pool();
  const int64_t sixteenths = pool.used_bytes() / std::max<int64_t>(pool.limit_bytes() / 16, 1);
  return {sixteenths + engine.running_batches, engine.sessions};
}

std::string_view KindOf(std::string_view name) { return name.substr(0, name.find(':')); }

}  // namespace

absl::Status WithNoRoomOnHost(const absl::Status& failure) {
  return {failure.code(),
          fmt::format("{}; and the host has no room", std::string(failure.message()))};
}

Machine::Machine(Hardware hardware, int threads)
    : passed_over_(std::move(hardware.passed_over)),
      costs_(std::move(hardware.costs)),
      compilers_(std::make_unique<kernels::ThreadPool>(CompilerThreads(hardware, threads))),
      auto_is_default_(hardware.auto_is_default && hardware.devices.size() > 1) {
  for (Installation& installed : hardware.devices) {
    const Engine& engine = engines_.emplace_back(std::move(installed), *compilers_);
    engine.device().lost().Then([this, &engine] {
      if (!losing_.test_and_set()) lost_.Signal(engine.device().lost().status());
    });
  }
  const auto add = [&](Engine& engine, size_t hardware_id, bool automatic) {
    const kernels::DeviceInfo& info = engine.info();
    engine_of_.push_back(&engine);
    names_.push_back(automatic ? "auto" : info.name);
    traits_.push_back({.name = names_.back(),
                       .is_accelerator = info.is_accelerator,
                       .multiplies_halves = info.multiplies_halves,
                       .is_automatic = automatic,
                       .hardware = static_cast<graph::DeviceId>(hardware_id),
                       .memory_bytes = info.is_accelerator ? engine.pool().limit_bytes() : 0,
                       .gaps = info.gaps});
  };
  const size_t accelerators = engines_.size() - 1;
  costs_.resize(accelerators);
  for (size_t id = 0; id < accelerators; ++id) {
    engines_[id].SpillTo(engines_.back());
    add(engines_[id], id, false);
  }
  for (size_t id = 0; id < accelerators; ++id) add(engines_[id], id, true);
  add(engines_.back(), 2 * accelerators, false);
}

// The compilers' last tasks use the engines, and the host's pool keeps the accelerators' pinned
// memory.
Machine::~Machine() {
  compilers_.reset();
  for (Engine& engine : engines_) engine.StopSpilling();
  engines_.back().pool().Trim(Clock::time_point::max());
}

std::vector<std::string_view> Machine::hardware_names() const {
  std::vector<std::string_view> names;
  names.reserve(engines_.size());
  for (const Engine& engine : engines_) names.emplace_back(engine.info().name);
  return names;
}

absl::StatusOr<graph::DeviceId> Machine::Find(std::string_view name, graph::DeviceId home) const {
  if (name.empty()) return home;
  if (name == "auto") return AutomaticFor(home);
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) return NoSuchDevice(name);
  return found - names_.begin();
}

graph::DeviceId Machine::AutomaticFor(graph::DeviceId home) const {
  const size_t accelerators = engines_.size() - 1;
  return accelerators + (home == host() ? 0 : traits_[home].hardware);
}

absl::StatusOr<graph::DeviceId> Machine::Choose(std::string_view wish) const {
  const bool automatic = wish == "auto" || (wish.empty() && auto_is_default_);
  const auto fits = [&](graph::DeviceId id) {
    if (automatic) return traits_[id].is_automatic || engines_.size() == 1;
    if (traits_[id].is_automatic) return false;
    return wish.empty() ? (*this)[id].is_default()
                        : wish == names_[id] || wish == KindOf(names_[id]);
  };
  std::optional<graph::DeviceId> best;
  for (size_t id = 0; id < traits_.size(); ++id) {
    if (fits(id) && (!best || LoadOf((*this)[id]) < LoadOf((*this)[*best]))) best = id;
  }
  if (!best) return NoSuchDevice(wish);
  return *best;
}

bool Machine::Shed(int64_t host_bytes, const Residency* spared) {
  bool any = false;
  for (const Engine& engine : engines_) {
    Residency* residency = engine.residency();
    if (residency != nullptr && residency != spared && residency->Shed(host_bytes)) any = true;
  }
  return any;
}

absl::StatusOr<BlockPtr> Machine::AllocateOnHost(int64_t bytes, kernels::Device* pinner) {
  BufferPool& pool = engines_.back().pool();
  auto block = pool.Allocate(bytes, pinner);
  if (block.ok() || bytes > pool.limit_bytes() || !Shed(CapacityFor(bytes))) return block;
  return pool.Allocate(bytes, pinner);
}

absl::StatusOr<BlockPtr> Machine::Lodge(graph::DeviceId device, int64_t bytes, bool prefers_host) {
  Engine& engine = (*this)[device];
  Residency* residency = engine.residency();
  if (residency == nullptr) return AllocateOnHost(bytes);
  if (!prefers_host && !residency->contested()) {
    auto block = engine.pool().Allocate(bytes);
    if (!absl::IsResourceExhausted(block.status())) return block;
  }
  auto block = AllocateOnHost(bytes, prefers_host ? nullptr : residency->PinnerFor(bytes));
  if (block.ok()) return block;
  auto last = engine.pool().Allocate(bytes);
  return last.ok() ? last : WithNoRoomOnHost(last.status());
}

Engine& Machine::HolderOf(const Buffer& buffer, const Block& block) {
  if (block.is_on_host()) return engines_.back();
  return *std::ranges::find(engines_, buffer.residency(), &Engine::residency);
}

absl::Status Machine::NoSuchDevice(std::string_view name) const {
  std::string message = fmt::format("there is no device {}: the daemon has {}", graph::Quote(name),
                                    fmt::join(hardware_names(), ", "));
  for (const Hardware::PassedOver& passed : passed_over_) {
    if (passed.name != name && passed.name != KindOf(name)) continue;
    message += fmt::format(", and passed over {}: {}", passed.name, passed.reason);
  }
  return graph::MakeError(graph::ErrorKind::kValue, message);
}

void Machine::Trim(Clock::time_point cutoff) {
  for (Engine& engine : engines_) engine.pool().Trim(cutoff);
}

Stats Machine::stats() const {
  Stats stats = {{"plan_cache_bytes", plans_.bytes()}, {"trace_cache_bytes", traces_.bytes()}};
  for (const Engine& engine : engines_) {
    stats["pooled_bytes"] += engine.pool().pooled_bytes();
    stats["kernel_cache_bytes"] += engine.kernel_cache_bytes();
    for (const auto& [name, count] : engine.device().stats()) stats[name] += count;
  }
  return stats;
}

}  // namespace tensord::runtime
