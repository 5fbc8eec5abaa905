#include "server/runtime/fallback_log.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <string>

#include "server/runtime/buffer_pool.h"

namespace tensord::runtime {
namespace {

bool IsDue(std::atomic<Clock::time_point>& next) {
  const Clock::time_point now = Clock::now();
  Clock::time_point due = next;
  return now >= due && next.compare_exchange_strong(due, now + std::chrono::seconds(1));
}

}  // namespace

void LogFallback(const char* op_name, const absl::Status& reason) {
  static std::atomic<Clock::time_point> next_lack;
  static std::atomic<Clock::time_point> next_failure;
  if (reason.ok()) {
    if (IsDue(next_lack)) spdlog::info("{} ran on the CPU, since its device lacks it", op_name);
  } else if (IsDue(next_failure)) {
    spdlog::warn("{} ran on the CPU: {}", op_name, std::string(reason.message()));
  }
}

}  // namespace tensord::runtime
