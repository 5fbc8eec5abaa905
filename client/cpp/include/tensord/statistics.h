#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

namespace tensord {

// By name; docs/protocol.md lists them.
using Counters = std::map<std::string, uint64_t>;

// What has run on a device, whichever one it was meant for.
struct DeviceWork {
  std::string device;
  // Primitive ops, fused or not.
  uint64_t ops = 0;
  std::chrono::duration<double> time{};
};

// What the memory oracle makes of the recent accesses of some sessions.
struct AccessPattern {
  // Such as "sequential".
  std::string name;
  uint32_t sessions = 0;
  // From 0 to 1, as the mean over those sessions.
  double confidence = 0;
  double threshold = 0;
};

// Those of a session, or the daemon's totals.
struct Statistics : Counters {
  // GPUs first.
  std::vector<DeviceWork> devices;
  // A session has one.
  std::vector<AccessPattern> patterns;
};

// A summary of a dozen lines, with no newline after the last.
std::string ToString(const Statistics& stats);
std::ostream& operator<<(std::ostream& out, const Statistics& stats);

}  // namespace tensord
