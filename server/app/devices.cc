#include "server/app/devices.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_split.h"
#include "server/app/calibration.h"
#include "server/app/host.h"
#include "server/graph/error.h"

namespace tensord::app {
namespace {

using Grade = kernels::DeviceOffer::Grade;

// The rest is for code, graphs, the driver and whoever else uses the GPU.
constexpr double kDeviceMemoryShare = 0.9;
// Of the host's memory, for a GPU that has none of its own. The CPU's tensors get three quarters.
constexpr int64_t kBorrowedMemoryDivisor = 5;

absl::Status NotUnlessNamed(const std::string& name, Grade grade) {
  return absl::NotFoundError(fmt::format(
      "{}, which takes --device {}",
      grade == Grade::kSoftware ? "a software driver" : "a lesser GPU than the others", name));
}

int64_t DefaultMemoryLimit(const kernels::DeviceInfo& gpu) {
  const auto share =
      static_cast<int64_t>(kDeviceMemoryShare * static_cast<double>(gpu.memory_bytes));
  return gpu.borrows_memory ? std::min(share, UsableMemoryBytes() / kBorrowedMemoryDivisor) : share;
}

std::filesystem::path KernelCacheDirectory(const Config& config) {
  if (config.kernel_cache == "off") return {};
  if (!config.kernel_cache.empty()) return config.kernel_cache;
  if (!config.state_dir.empty()) return std::filesystem::path(config.state_dir) / "kernels";
  const auto cache = UserDirectory("XDG_CACHE_HOME", ".cache");
  return cache.ok() ? *cache / "kernels" : "";
}

class Search {
 public:
  Search(const Config& config, const Backends& backends)
      : config_(config),
        backends_(backends),
        cache_(std::make_shared<kernels::DiskCache>(KernelCacheDirectory(config),
                                                    config.kernel_cache_size)) {}

  absl::Status Add(const std::string& wish) {
    if (wish == "auto") return AddBest();
    const std::pair<std::string, std::string> parts = absl::StrSplit(wish, ':');
    const auto& [kind, number] = parts;
    if (!default_kind_) default_kind_ = kind;
    if (kind == "cpu") return absl::OkStatus();
    const auto& backend = *std::ranges::find(backends_.gpus, kind, &Backends::Gpu::kind);
    return AddGpus(backend, number.empty() ? std::nullopt : std::optional(std::stoul(number)),
                   Grade::kSoftware);
  }

  runtime::Hardware Finish(kernels::ThreadPool& workers) && {
    if (config_.device_memory > 0 && found_.devices.empty()) {
      spdlog::warn("--device-memory limits GPUs, and none is in use; --host-memory limits the CPU");
    }
    found_.devices.push_back({backends_.create_cpu(workers), config_.host_memory > 0
                                                                 ? config_.host_memory
                                                                 : UsableMemoryBytes() / 4 * 3});
    FindCosts();
    for (runtime::Installation& installed : found_.devices) {
      installed.takes_custom_kernels = config_.custom_kernels;
      installed.is_default =
          installed.device->info().name.starts_with(default_kind_.value_or("cpu"));
    }
    return std::move(found_);
  }

 private:
  void FindCosts() {
    std::map<std::string, plan::Costs> by_model;
    for (size_t i = 0; i + 1 < found_.devices.size(); ++i) {
      const runtime::Installation& gpu = found_.devices[i];
      const auto [entry, added] = by_model.try_emplace(gpu.device->info().description);
      if (added) entry->second = config_.placement_costs ? *config_.placement_costs : Measure(gpu);
      found_.costs.push_back(entry->second);
    }
  }

  plan::Costs Measure(const runtime::Installation& installed) {
    kernels::Device& gpu = *installed.device;
    const spdlog::stopwatch watch;
    const auto costs =
        MeasureCosts(gpu, installed.memory_limit_bytes, *found_.devices.back().device);
    if (!costs.ok()) {
      spdlog::warn("{} could not be measured, so its costs are taken to be typical: {}",
                   gpu.info().name, std::string(costs.status().message()));
      return {};
    }
    spdlog::info("measured {} and the CPU in {:.0f} ms: --placement-costs {}", gpu.info().name,
                 watch.elapsed().count() * 1e3, ToString(*costs));
    return *costs;
  }

  absl::Status AddBest() {
    for (const Backends::Gpu& backend : backends_.gpus) {
      const absl::Status status = AddGpus(backend, std::nullopt, Grade::kIntegrated);
      if (status.ok()) {
        found_.auto_is_default = found_.auto_is_default || !default_kind_;
        if (!default_kind_) default_kind_ = backend.kind;
        break;
      }
      found_.passed_over.push_back({backend.kind, std::string(status.message())});
    }
    return absl::OkStatus();
  }

  // With no number, all that work of the best grade that has any, and none worse than `worst`.
  absl::Status AddGpus(const Backends::Gpu& backend, std::optional<size_t> number, Grade worst) {
    const auto offers = backend.find(cache_);
    if (!offers.ok()) return offers.status();
    if (number >= offers->size()) {
      return absl::NotFoundError(
          fmt::format("the last is {}:{}", backend.kind, offers->size() - 1));
    }
    absl::Status failure;
    bool any = false;
    for (size_t i = 0; i < offers->size(); ++i) {
      if (number.value_or(i) != i) continue;
      const auto& [open, grade] = (*offers)[i];
      const std::string name = fmt::format("{}:{}", backend.kind, i);
      absl::Status status;
      if (!Has(name)) status = grade <= worst ? Install(open()) : NotUnlessNamed(name, grade);
      if (!status.ok()) found_.passed_over.push_back({name, std::string(status.message())});
      failure.Update(status);
      any = any || status.ok();
      if (status.ok()) worst = grade;
    }
    return any ? absl::OkStatus() : failure;
  }

  bool Has(const std::string& name) const {
    return std::ranges::any_of(found_.devices, [&](const runtime::Installation& installed) {
      return installed.device->info().name == name;
    });
  }

  absl::Status Install(absl::StatusOr<std::unique_ptr<kernels::Device>> device) {
    if (!device.ok()) return device.status();
    const kernels::DeviceInfo& info = (*device)->info();
    const int64_t limit = config_.device_memory > 0
                              ? std::min(config_.device_memory, info.memory_bytes)
                              : DefaultMemoryLimit(info);
    found_.devices.push_back({*std::move(device), limit});
    return absl::OkStatus();
  }

  const Config& config_;
  const Backends& backends_;
  const std::shared_ptr<kernels::DiskCache> cache_;
  std::optional<std::string> default_kind_;
  runtime::Hardware found_;
};

}  // namespace

absl::StatusOr<runtime::Hardware> OpenDevices(const Config& config, const Backends& backends,
                                              kernels::ThreadPool& workers) {
  Search search(config, backends);
  for (const std::string& wish : config.devices) {
    const absl::Status status = search.Add(wish);
    if (!status.ok()) return graph::WithContext(status, "--device " + wish);
  }
  return std::move(search).Finish(workers);
}

}  // namespace tensord::app
