#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernels/fence.h"

namespace tensord::rpc {

// The answers to a session's latest calls that have an id, so that one which is repeated after a
// cut takes effect once. Thread-safe.
class Receipts {
 public:
  struct Receipt {
    // With the call's status. One that failed has had no effect.
    kernels::Fence ended = kernels::Fence::Pending();
    grpc::ByteBuffer answer;
  };

  // With true, the caller must run the call and end the receipt.
  std::pair<std::shared_ptr<Receipt>, bool> Claim(uint64_t id) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Receipt> receipt = by_id_[id];
    if (receipt == nullptr) {
      ids_.push_back(id);
    } else if (!receipt->ended.passed() || receipt->ended.status().ok()) {
      return {receipt, false};
    }
    receipt = by_id_[id] = std::make_shared<Receipt>();
    if (ids_.size() > kRemembered) {
      by_id_.erase(ids_.front());
      ids_.pop_front();
    }
    return {receipt, true};
  }

 private:
  static constexpr size_t kRemembered = 256;

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Receipt>> by_id_;
  std::deque<uint64_t> ids_;
};

}  // namespace tensord::rpc
