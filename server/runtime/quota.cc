#include "server/runtime/quota.h"

#include <fmt/format.h>

#include <algorithm>

namespace tensord::runtime {
namespace {

int64_t BytesOn(const Account& account, Counter counter) {
  return account.Get(counter) * (counter == Counter::kLiveHandles ? Quota::kHandleBytes : 1);
}

int64_t StoredBy(const Account& account) {
  return BytesOn(account, Counter::kLiveBytes) + BytesOn(account, Counter::kProgramBytes) +
         BytesOn(account, Counter::kLiveHandles);
}

int64_t MessagesOf(const Account& account) {
  return BytesOn(account, Counter::kQueuedBytes) + BytesOn(account, Counter::kUnreadBytes);
}

}  // namespace

int64_t Quota::HeldBy(const Account& account) { return StoredBy(account) + MessagesOf(account); }

absl::Status Quota::Check(Counter counter, int64_t bytes, int64_t counted, int64_t reserve) const {
  const int64_t limit = limit_;
  if (limit == kNone || bytes <= 0) return absl::OkStatus();
  int64_t stored = StoredBy(account_);
  int64_t headroom = kHeadroomBytes;
  // The headroom is there even if the limit has been lowered below what is stored.
  if (counter == Counter::kQueuedBytes || counter == Counter::kUnreadBytes) {
    stored = std::min(stored, limit);
  } else if (counter == Counter::kLiveHandles) {
    stored = std::min(stored, limit + BytesOn(account_, counter));
  } else {
    headroom = 0;
  }
  const int64_t held = stored + MessagesOf(account_) + bytes - counted;
  if (held - headroom - reserve <= limit) return absl::OkStatus();
  return Refusal(counter, bytes, counted);
}

absl::Status Quota::Refusal(Counter counter, int64_t bytes, int64_t counted) const {
  const auto on = [&](Counter one) {
    return BytesOn(account_, one) - (one == counter ? counted : 0);
  };
  std::string message = fmt::format(
      "no room for {} more bytes in the memory quota of {}, which is {}: it holds {} in tensors, "
      "{} "
      "in handles, {} in programs, {} in queued batches and {} in unread replies",
      bytes, tenant_, limit(), on(Counter::kLiveBytes), on(Counter::kLiveHandles),
      on(Counter::kProgramBytes), on(Counter::kQueuedBytes), on(Counter::kUnreadBytes));
  int64_t abandoned = 0;
  const std::lock_guard lock(mutex_);
  for (const Account* session : sessions_) abandoned += session->is_away ? HeldBy(*session) : 0;
  if (abandoned > 0) {
    message += fmt::format(
        "; sessions with no client connected hold {} of that, until their leases end", abandoned);
  }
  return absl::ResourceExhaustedError(message);
}

void Quota::AddSession(const Account& session) {
  const std::lock_guard lock(mutex_);
  sessions_.insert(&session);
}

void Quota::RemoveSession(const Account& session) {
  const std::lock_guard lock(mutex_);
  sessions_.erase(&session);
}

// It counts first and checks after, so that two who race cannot both take the last room.
absl::StatusOr<Charge> Charge::Take(std::shared_ptr<Account> account, Counter counter,
                                    int64_t bytes, int64_t reserve) {
  const Quota* quota = account->quota();
  // But one that cannot fit must not count even for a moment, or it would fail the others.
  absl::Status room =
      quota != nullptr ? quota->Check(counter, bytes, 0, reserve) : absl::OkStatus();
  if (!room.ok()) return room;
  Charge charge(std::move(account), counter, bytes);
  if (quota != nullptr) room = quota->Check(counter, bytes, bytes, reserve);
  if (!room.ok()) return room;
  return charge;
}

}  // namespace tensord::runtime
