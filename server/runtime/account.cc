#include "server/runtime/account.h"

#include <utility>

namespace tensord::runtime {
namespace {

// It says what is held now, and so outlasts a reset.
bool IsGauge(Counter counter) {
  return counter >= Counter::kLiveBytes && counter <= Counter::kUnreadBytes;
}

}  // namespace

Account::Account(size_t devices) : work_(devices) {}

Account::Account(std::shared_ptr<Account> parent, const Quota* quota)
    : parent_(std::move(parent)),
      quota_(quota != nullptr ? quota : parent_->quota_),
      work_(parent_->work_.size()) {}

void Account::AddWork(size_t device, const Work& work) {
  for (Account* account = this; account != nullptr; account = account->parent_.get()) {
    account->work_[device].ops.fetch_add(work.ops, std::memory_order_relaxed);
    account->work_[device].nanoseconds.fetch_add(work.time.count(), std::memory_order_relaxed);
  }
}

std::chrono::nanoseconds Account::busy_time() const {
  std::chrono::nanoseconds time{};
  for (const WorkSoFar& work : work_) time += std::chrono::nanoseconds(work.nanoseconds);
  return time;
}

void Account::set_profile(const std::shared_ptr<Profile>& profile) {
  const std::lock_guard lock(profile_mutex_);
  profile_ = profile;
  is_profiled_ = profile != nullptr;
}

std::shared_ptr<Profile> Account::LockProfile() const {
  const std::lock_guard lock(profile_mutex_);
  return profile_.lock();
}

Usage Account::Read(bool reset) {
  const auto read = [&](std::atomic<int64_t>& count, bool is_gauge = false) {
    return reset && !is_gauge ? count.exchange(0) : count.load();
  };
  Usage usage;
  for (size_t i = 0; i < counts_.size(); ++i) {
    // It would count the replies that carry these figures.
    if (static_cast<Counter>(i) == Counter::kUnreadBytes) continue;
    usage.counters.emplace(kCounterNames[i], read(counts_[i], IsGauge(static_cast<Counter>(i))));
  }
  for (auto& [ops, nanoseconds] : work_) {
    usage.devices.push_back({read(ops), std::chrono::nanoseconds(read(nanoseconds))});
  }
  return usage;
}

}  // namespace tensord::runtime
