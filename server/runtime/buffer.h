#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>

#include "server/runtime/account.h"
#include "server/runtime/buffer_pool.h"
#include "server/runtime/outlook.h"
#include "server/runtime/quota.h"

namespace tensord::runtime {

class Queue;
class Residency;

// A buffer's bytes in one place.
struct Replica {
  bool is_whole() const { return block != nullptr && ready.passed() && ready.status().ok(); }
  bool has_failed() const { return ready.passed() && !ready.status().ok(); }

  BlockPtr block;
  // Passes once they are there.
  kernels::Fence ready;
  // The queue that is writing them, if one is. That one need not wait, since it fails if they do.
  const Queue* writer = nullptr;
};

// The bytes of a tensor, wherever they are, charged to an account. One that belongs to an
// accelerator has a replica there, or on the host, or both; its Residency moves them. Thread-safe.
class Buffer {
 public:
  struct Whereabouts {
    bool on_host;
    bool on_accelerator;
  };

  // `residency` is null if it belongs to the host. It `is_spilled` if it lies there only for lack
  // of room, and `is_blank` while its bytes mean nothing.
  struct Origin {
    Residency* residency = nullptr;
    bool is_spilled = false;
    bool is_blank = false;
  };

  // The charge is for its live bytes, and so gives its size.
  Buffer(Replica replica, Charge charge, const Origin& origin);
  ~Buffer();

  int64_t bytes() const { return bytes_; }
  Residency* residency() const { return residency_; }

  // It has been published, so nothing may overwrite it.
  bool is_frozen() const { return frozen_; }

  // These may be out of date as soon as they return. A replica that is on its way counts.
  Whereabouts whereabouts() const;
  bool is_away() const { return place_ == Place::kAway; }
  bool is_spilled() const { return spilled_; }
  bool is_prefetched() const { return prefetched_; }

  // A block to read it from: the host's if that is whole. The accelerator's is for its writer
  // alone, until that has finished.
  BlockPtr AnyBlock() const;

  void Expect(Appointment next) { next_.store(next, std::memory_order_relaxed); }
  Appointment appointment() const { return next_.load(std::memory_order_relaxed); }

  // See ChooseExcerpt.
  std::atomic<int64_t> excerpt_credit = 0;

 private:
  friend class BufferClaim;
  friend class Residency;

  using Accounts = std::list<std::shared_ptr<Account>>;
  // Who may be charged for it. The oldest come first.
  struct Claims {
    std::shared_ptr<Account> maker;
    Accounts publishers = {};
    Accounts readers = {};
  };

  // On the accelerator, it is either staying, or leaving as soon as its room is wanted.
  enum class Place : uint8_t { kAway, kStaying, kLeaving };

  const std::shared_ptr<Account>& owner() const { return charge_.account(); }
  // Whatever the account's quota. One call at a time.
  void ChargeTo(std::shared_ptr<Account> account);

  const int64_t bytes_;
  Residency* const residency_;
  std::atomic<Appointment> next_;
  std::atomic<bool> frozen_ = false;
  std::unique_ptr<Claims> claims_;

  // With a residency, the rest change only under its lock.
  Charge charge_;
  int pins_ = 0;
  Replica host_;
  Replica device_;
  std::atomic<Place> place_ = Place::kAway;
  // In the residency's list for that place.
  std::list<Buffer*>::iterator entry_;
  std::atomic<bool> spilled_;
  // It was loaded ahead of need, and has not been used since.
  std::atomic<bool> prefetched_ = false;
  bool blank_;
};

// Whether nobody else can read it.
inline bool IsSoleHolder(const std::shared_ptr<Buffer>& buffer) {
  // Counting after a copy orders our writes after the reads of whoever let go last.
  return std::shared_ptr(buffer).use_count() == 2 && !buffer->is_frozen();
}

}  // namespace tensord::runtime
