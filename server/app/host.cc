#include "server/app/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "kernels/arithmetic.h"

namespace tensord::app {
namespace {

namespace fs = std::filesystem;

// This process's control group and all above it, since any may hold a limit: under cgroup v2, and
// under v1's `controller`.
std::vector<fs::path> ControlGroups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> groups;
  std::ifstream membership(root / "proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool unified = fields[1].empty();
    if (!unified && std::ranges::count(controllers, controller) == 0) continue;
    groups.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      groups.push_back(groups.back() / part);
    }
  }
  return groups;
}

// The numbers that a file starts with: none for "max" or a missing file.
std::vector<int64_t> Numbers(const fs::path& file) {
  std::ifstream in(file);
  return {std::istream_iterator<int64_t>(in), std::istream_iterator<int64_t>()};
}

}  // namespace

int UsableCores(const fs::path& root) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  for (const fs::path& group : ControlGroups(root, "cpu")) {
    // A quota, then its period.
    std::vector<int64_t> share;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      std::ranges::copy(Numbers(group / name), std::back_inserter(share));
    }
    if (share.size() == 2 && share[0] > 0 && share[1] > 0) {
      cores = std::min(cores, kernels::CeilDiv(share[0], share[1]));
    }
  }
  return static_cast<int>(cores);
}

int64_t UsableMemoryBytes(const fs::path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  for (const fs::path& group : ControlGroups(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      for (const int64_t limit : Numbers(group / name)) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

absl::StatusOr<std::filesystem::path> UserDirectory(const char* variable, const char* in_home) {
  const auto path_in = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  if (!path_in(variable).empty()) return path_in(variable) / "tensord";
  if (path_in("HOME").empty()) return absl::FailedPreconditionError("HOME is not set");
  return path_in("HOME") / in_home / "tensord";
}

}  // namespace tensord::app
