#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/disk_cache.h"
#include "kernels/thread_pool.h"
#include "server/app/config.h"
#include "server/runtime/machine.h"

namespace tensord::app {

struct Backends {
  struct Gpu {
    // As --device spells it.
    std::string kind;
    std::function<absl::StatusOr<std::vector<kernels::DeviceOffer>>(
        const std::shared_ptr<kernels::DiskCache>&)>
        find;
  };

  // In the order in which `auto` tries them.
  std::vector<Gpu> gpus;
  std::function<std::unique_ptr<kernels::Device>(kernels::ThreadPool&)> create_cpu;
};

// The GPUs that --device asks for, and then the CPU. Those of the first kind are the defaults.
// Fails if something that it names is missing.
absl::StatusOr<runtime::Hardware> OpenDevices(const Config& config, const Backends& backends,
                                              kernels::ThreadPool& workers);

}  // namespace tensord::app
