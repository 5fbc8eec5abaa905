#include "client/cpp/outage.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

namespace tensord::client {
namespace {

constexpr std::chrono::milliseconds kShortestPause(2);
// More than this between two ticks means that the process was suspended, and could try nothing.
constexpr std::chrono::seconds kLongestTick(1);

}  // namespace

void Outage::Begin(const Error& cause) {
  const std::lock_guard lock(mutex_);
  cause_ = cause;
}

void Outage::End() {
  const std::lock_guard lock(mutex_);
  cause_.reset();
}

std::optional<Error> Outage::cause() const {
  const std::lock_guard lock(mutex_);
  return cause_;
}

void Patience::Renew() {
  lost_ = {};
  ticked_ = Clock::now();
}

bool Patience::HasRunOut() {
  if (const std::optional<Error> cause = outage_.cause()) return Spend(*cause);
  Renew();
  return false;
}

void Patience::Pause(const Error& cause, Deadline deadline) {
  if (Spend(cause)) throw error();
  const auto pause = std::min<Clock::duration>(kShortestPause + lost_ / 4, kTick);
  std::this_thread::sleep_until(std::min(deadline, ticked_ + pause));
}

Error Patience::error() const {
  const std::chrono::duration<double> seconds = timeout_;
  return {ErrorCode::kUnavailable, ErrorKind::kOther,
          fmt::format("after trying for {:g} s: {}", seconds.count(), cause_->what())};
}

bool Patience::Spend(const Error& cause) {
  const Clock::time_point now = Clock::now();
  lost_ += std::min<Clock::duration>(now - ticked_, kLongestTick);
  ticked_ = now;
  cause_ = cause;
  return std::chrono::floor<std::chrono::milliseconds>(lost_) >= timeout_;
}

}  // namespace tensord::client
