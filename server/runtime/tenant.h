#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "kernels/fair_queue.h"
#include "server/runtime/account.h"
#include "server/runtime/quota.h"

namespace tensord::runtime {

// One of the parties that share the daemon, and the owner of its sessions. It lasts as long as the
// runtime. Thread-safe.
class Tenant {
 public:
  static constexpr int64_t kNoQuota = Quota::kNone;

  // What the operator grants it.
  struct Terms {
    int64_t memory_bytes = kNoQuota;
    int64_t disk_bytes = kNoQuota;
    // Busy tenants get time in proportion to this.
    int weight = 1;
  };

  Tenant(std::string name, std::shared_ptr<Account> totals)
      : name_(std::move(name)), account_(std::make_shared<Account>(std::move(totals), &quota_)) {}

  const std::string& name() const { return name_; }
  // The parent of its sessions' accounts.
  const std::shared_ptr<Account>& account() const { return account_; }
  Quota& quota() { return quota_; }
  const Quota& quota() const { return quota_; }
  // The parent of its sessions' shares of the workers.
  const std::shared_ptr<kernels::Share>& share() const { return share_; }

  Terms terms() const {
    const std::lock_guard lock(mutex_);
    return terms_;
  }
  void SetTerms(const Terms& terms) {
    const std::lock_guard lock(mutex_);
    terms_ = terms;
    quota_.set_limit(terms.memory_bytes);
    share_->SetWeight(terms.weight);
  }

 private:
  const std::string name_;
  const std::shared_ptr<Account> account_;
  Quota quota_{name_, *account_};
  const std::shared_ptr<kernels::Share> share_ = std::make_shared<kernels::Share>();
  mutable std::mutex mutex_;
  Terms terms_;
};

}  // namespace tensord::runtime
