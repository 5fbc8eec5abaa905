// What one client can ask for. docs/protocol.md states these.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace tensord::runtime {

inline constexpr int kMaxOpsPerBatch = 1 << 16;
inline constexpr int kMaxOperandsPerOp = 4096;
inline constexpr int kMaxOutputsPerBatch = 4096;
inline constexpr int kMaxLookupsPerBatch = 4096;
// Of the calls of published programs in one batch: as many as a message could spell out.
inline constexpr int64_t kMaxBoundOperandsPerBatch = 1 << 22;
inline constexpr uint32_t kMaxStreams = 32;
inline constexpr int64_t kMaxHandlesPerSession = 1 << 20;
inline constexpr int64_t kMaxProgramBytesPerSession = 256 << 20;
// Half of what a stock gRPC client accepts, which leaves room for statuses.
inline constexpr int64_t kMaxFetchBytes = 2 << 20;
inline constexpr std::chrono::milliseconds kMaxLease = std::chrono::hours(24);

inline absl::Status CheckLimit(size_t count, int64_t limit, std::string_view what) {
  if (std::cmp_less_equal(count, limit)) return absl::OkStatus();
  return absl::ResourceExhaustedError(fmt::format("{} {}; the limit is {}", count, what, limit));
}

}  // namespace tensord::runtime
