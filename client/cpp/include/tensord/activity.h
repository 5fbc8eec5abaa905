// What an operator sees of a daemon's tenants and sessions.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tensord {

// What one of them holds now, and has done so far.
struct Footprint {
  // All that counts against a quota.
  uint64_t memory_bytes = 0;
  uint64_t handles = 0;
  // Those that are running too.
  uint64_t queued_batches = 0;
  uint64_t batches = 0;
  // In kernels, on all devices.
  std::chrono::duration<double> busy{};
};

struct TenantActivity {
  std::string name;
  uint32_t weight = 1;
  std::optional<uint64_t> quota_bytes;
  uint32_t sessions = 0;
  Footprint footprint;
};

struct SessionActivity {
  uint64_t number = 0;
  std::string tenant;
  std::string device;
  std::chrono::milliseconds age{};
  // None while its client is connected.
  std::optional<std::chrono::milliseconds> lease_left;
  Footprint footprint;
};

struct Activity {
  // By name.
  std::vector<TenantActivity> tenants;
  // By memory, the largest first; at most 16,384.
  std::vector<SessionActivity> sessions;
};

}  // namespace tensord
