#include "server/runtime/session_slots.h"

#include <fmt/format.h>

#include <algorithm>

namespace tensord::runtime {

void SessionSlots::Enrol(const Tenant& tenant) {
  stubs_.try_emplace(&tenant, std::make_shared<char>());
}

absl::StatusOr<SessionSlots::Slot> SessionSlots::Take(const Tenant& tenant) const {
  const auto own = stubs_.find(&tenant);
  if (own == stubs_.end()) return absl::UnauthenticatedError("the token was revoked");
  const auto taken_from = [](const Slot& stub) -> int64_t { return stub.use_count() - 1; };
  const int64_t part = std::max<int64_t>(limit_ / 2 / std::ssize(stubs_), 1);
  int64_t free = limit_;
  int64_t kept = 0;
  for (const auto& [other, stub] : stubs_) {
    free -= taken_from(stub);
    kept += std::max<int64_t>(part - taken_from(stub), 0);
  }
  const int64_t taken = taken_from(own->second);
  if (free > (taken < part ? 0 : kept)) return own->second;
  return absl::ResourceExhaustedError(
      fmt::format("the tenant {} has {} sessions open, and the limit of {} leaves it no more; "
                  "close some, or raise --max-sessions",
                  tenant.name(), taken, limit_));
}

}  // namespace tensord::runtime
