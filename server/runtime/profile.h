#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/fence.h"
#include "server/runtime/quota.h"

namespace tensord::runtime {

// What a session has done, and when. Thread-safe.
class Profile : public std::enable_shared_from_this<Profile> {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kMaxSpans = 1 << 20;

  struct Span {
    enum class Kind : uint8_t { kQueued, kPlanning, kKernel, kCopy };

    Kind kind;
    // Of the client's; none for transfers and spills.
    std::optional<uint32_t> stream;
    // Empty unless it is a device's work. It lasts as long as the runtime.
    std::string_view device;
    std::string name;
    Clock::time_point start;
    Clock::time_point end = {};
    // Of a copy.
    int64_t bytes = 0;
  };

  explicit Profile(std::shared_ptr<Account> account) : account_(std::move(account)) {}

  // Drops it past the limit or the quota.
  void Add(Span span);
  // For work that has been queued, and ends as the fence passes.
  void AddAt(const kernels::Fence& fence, Span span);

  // From then on it adds nothing, and the rest may be read.
  void Stop();
  Clock::time_point start() const { return start_; }
  const std::deque<Span>& spans() const { return spans_; }
  int64_t dropped() const { return dropped_; }

 private:
  const std::shared_ptr<Account> account_;
  const Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  bool stopped_ = false;
  std::deque<Span> spans_;
  std::vector<Charge> charges_;
  int64_t dropped_ = 0;
};

// Records a copy that `fence` ends, if the account is being profiled.
void ProfileCopy(const Account& account, const kernels::Fence& fence, std::string_view name,
                 int64_t bytes, Profile::Clock::time_point start);

}  // namespace tensord::runtime
