#pragma once

#include <map>
#include <memory>

#include "absl/status/statusor.h"
#include "server/runtime/tenant.h"

namespace tensord::runtime {

// Shares out the limit on open sessions. Half of it is kept for the tenants in equal parts, and the
// rest goes to whoever comes first. Use it under a lock; a slot may be dropped without one.
class SessionSlots {
 public:
  using Slot = std::shared_ptr<const void>;

  explicit SessionSlots(int limit) : limit_(limit) {}

  void Enrol(const Tenant& tenant);
  // It gets no more, and those that it has no longer count.
  void Expel(const Tenant& tenant) { stubs_.erase(&tenant); }

  absl::StatusOr<Slot> Take(const Tenant& tenant) const;

 private:
  const int limit_;
  // A tenant's slots are copies of its stub.
  std::map<const Tenant*, Slot> stubs_;
};

}  // namespace tensord::runtime
