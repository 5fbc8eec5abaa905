// What this process may use of the machine, within its container's limits.
#pragma once

#include <cstdint>
#include <filesystem>

namespace tensord::app {

// `root` is where /proc and /sys are found.
int UsableCores(const std::filesystem::path& root = "/");
int64_t UsableMemoryBytes(const std::filesystem::path& root = "/");

}  // namespace tensord::app
