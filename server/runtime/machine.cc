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

Machine::Machine(Hardware hardware, int threads)
    : passed_over_(std::move(hardware.passed_over)),
      compilers_(std::make_unique<kernels::ThreadPool>(CompilerThreads(hardware, threads))) {
  for (Installation& installed : hardware.devices) {
    const Engine& engine = engines_.emplace_back(std::move(installed), names_.size(), *compilers_);
    const kernels::DeviceInfo& info = engine.info();
    names_.push_back(info.name);
    traits_.push_back({info.name, info.is_accelerator, info.multiplies_halves});
    engine.device().lost().Then([this, &engine] {
      if (!losing_.test_and_set()) lost_.Signal(engine.device().lost().status());
    });
  }
}

// The compilers' last tasks use the engines.
Machine::~Machine() { compilers_.reset(); }

absl::StatusOr<graph::DeviceId> Machine::Find(std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) return NoSuchDevice(name);
  return found - names_.begin();
}

absl::StatusOr<graph::DeviceId> Machine::Choose(std::string_view wish) const {
  const bool any = wish.empty() || wish == "auto";
  std::optional<graph::DeviceId> best;
  for (size_t id = 0; id < engines_.size(); ++id) {
    const bool fits =
        any ? engines_[id].is_default() : wish == names_[id] || wish == KindOf(names_[id]);
    if (fits && (!best || LoadOf(engines_[id]) < LoadOf(engines_[*best]))) best = id;
  }
  if (!best) return NoSuchDevice(wish);
  return *best;
}

absl::Status Machine::NoSuchDevice(std::string_view name) const {
  std::string message = fmt::format("there is no device {}: the daemon has {}", graph::Quote(name),
                                    fmt::join(names_, ", "));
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
