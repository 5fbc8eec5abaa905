#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/btree_set.h"

namespace tensord::oracle {

// Never 0.
using Handle = uint64_t;

// A session's live tensors, in the order of their handles. The SDKs count handles up, so this is
// the order in which a program made its arrays, without the gaps that temporaries leave.
class Roster {
 public:
  // Steps are counted by walking, so they are bounded.
  static constexpr int kMaxStep = 256;

  void Add(Handle handle) { live_.insert(live_.end(), handle); }
  void Remove(Handle handle) { live_.erase(handle); }
  bool contains(Handle handle) const { return live_.contains(handle); }

  // The tensor `step` places after `from`, or before it if that is negative. `from` may be dead.
  // There is none past either end, or for a step of 0.
  std::optional<Handle> Walk(Handle from, int step) const;
  // The step that leads there, or 0 if none does within kMaxStep.
  int StepBetween(Handle from, Handle to) const;

 private:
  absl::btree_set<Handle> live_;
};

}  // namespace tensord::oracle
