#pragma once

#include <chrono>
#include <limits>
#include <list>
#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "kernels/fence.h"
#include "server/runtime/buffer_pool.h"
#include "server/runtime/tenant.h"

namespace tensord::runtime {

// Whose leg may go to an accelerator next. Nothing there can be interrupted, so a tenant that has
// had more than its part is held back until the others have caught up. A tenant alone never waits.
// This is arithmetic alone: it reads no clock. Not thread-safe.
class Rota {
 public:
  // In company, a tenant has at most so many legs under way, and starts none while it is further
  // ahead than this.
  static constexpr int kMostLegs = 4;
  static constexpr std::chrono::duration<double> kMostLead = std::chrono::milliseconds(10);
  // A tenant still counts as busy for a quarter of its last leg's time, up to this. Otherwise one
  // that needs a leg's result before it can send the next would always lose its turn.
  static constexpr Clock::duration kLongestGrace = std::chrono::milliseconds(2);

  struct Leg {
    const Tenant& tenant;
    // The legs of one stream run one after another.
    const void* const stream;
    std::optional<Clock::time_point> start;
    // For whoever keeps the rota.
    kernels::Fence admitted;
  };

  // Divides the time up to then evenly among the streams that have legs under way. Call it before
  // any change.
  void AdvanceTo(Clock::time_point now);

  // The leg must stay where it is until it is removed.
  void Add(Leg& leg);
  // The leg that may start now; null if none may. A tenant's go in order.
  Leg* Next() const;
  // Any that has been added.
  void Start(Leg& leg);
  void Remove(Leg& leg);

  bool has_line() const { return waiting_ > 0; }

 private:
  struct Party {
    // Virtual time: the seconds that it has had, over its weight.
    double time = 0;
    int weight = 1;
    std::list<Leg*> line;
    int legs = 0;
    absl::flat_hash_map<const void*, int> legs_by_stream;
    Clock::time_point grace_end;
  };

  struct Company {
    int size = 0;
    double least_time = std::numeric_limits<double>::infinity();
  };

  bool IsBusy(const Party& party) const {
    return party.legs > 0 || !party.line.empty() || now_ < party.grace_end;
  }
  Company BusyParties() const;

  std::map<const Tenant*, Party> parties_;
  int streams_ = 0;
  int waiting_ = 0;
  Clock::time_point now_;
};

}  // namespace tensord::runtime
