#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "server/runtime/account.h"

namespace tensord::runtime {

// The limit on all that a tenant makes the daemon hold. Thread-safe.
class Quota {
 public:
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  // A handle's cell, its place in the table, and the record of its buffer.
  static constexpr int64_t kHandleBytes = 512;
  // Batches and replies may pass the limit by this, or a full tenant could free and read nothing.
  static constexpr int64_t kHeadroomBytes = 64 << 20;
  // And those that do only that by this more, since a vanished client may have left the rest full.
  static constexpr int64_t kReserveBytes = 16 << 20;

  Quota(std::string tenant, const Account& account)
      : tenant_(std::move(tenant)), account_(account) {}

  void set_limit(int64_t bytes) { limit_ = bytes; }
  int64_t limit() const { return limit_; }
  int64_t used() const { return HeldBy(account_); }
  bool is_full() const { return limit_ != kNone && used() >= limit_; }

  // For so many more bytes of the counter's kind.
  absl::Status CheckRoom(Counter counter, int64_t bytes) const {
    return Check(counter, bytes, 0, 0);
  }

  // So that a refusal can say what absent clients hold.
  void AddSession(const Account& session);
  void RemoveSession(const Account& session);

  static int64_t HeldBy(const Account& account);

 private:
  friend class Charge;

  // `counted` of the bytes are on the counter already.
  absl::Status Check(Counter counter, int64_t bytes, int64_t counted, int64_t reserve) const;
  absl::Status Refusal(Counter counter, int64_t bytes, int64_t counted) const;

  const std::string tenant_;
  const Account& account_;
  std::atomic<int64_t> limit_ = kNone;
  mutable std::mutex mutex_;
  absl::flat_hash_set<const Account*> sessions_;
};

// Bytes that are on an account's counter for as long as this lives.
class Charge {
 public:
  // Fails if they would pass the account's quota by more than `reserve`.
  static absl::StatusOr<Charge> Take(std::shared_ptr<Account> account, Counter counter,
                                     int64_t bytes, int64_t reserve = 0);

  Charge() = default;
  // Whatever the quota.
  Charge(std::shared_ptr<Account> account, Counter counter, int64_t bytes)
      : account_(std::move(account)), counter_(counter), bytes_(bytes) {
    account_->Add(counter_, bytes_);
  }
  Charge(Charge&& other) noexcept = default;
  Charge& operator=(Charge other) noexcept {
    account_.swap(other.account_);
    std::swap(counter_, other.counter_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() {
    if (account_ != nullptr) account_->Add(counter_, -bytes_);
  }

  const std::shared_ptr<Account>& account() const { return account_; }
  int64_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<Account> account_;
  Counter counter_{};
  int64_t bytes_ = 0;
};

// A T that keeps the charge for as long as it lives.
template <typename T, typename Source>
std::shared_ptr<T> MakeCharged(Charge charge, Source&& source) {
  const auto both =
      std::make_shared<std::pair<Charge, T>>(std::move(charge), std::forward<Source>(source));
  return {both, &both->second};
}

}  // namespace tensord::runtime
