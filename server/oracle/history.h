#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "server/oracle/roster.h"

namespace tensord::oracle {

// A session's move to another tensor.
struct Access {
  Handle handle = 0;
  // From the access before, as the roster then stood. 0 if that was too far, or there was none.
  int step = 0;
  // The successor table had it as what follows the access before.
  bool repeats = false;
};

// What predictors go by: the live tensors, a ring of the latest accesses, and a table of what
// followed each tensor. That has an entry for a live tensor at most.
class History {
 public:
  static constexpr int kLength = 64;

  void Add(Handle handle) { roster_.Add(handle); }
  void Remove(Handle handle);
  void Append(Handle handle);

  const Roster& roster() const { return roster_; }
  int size() const { return static_cast<int>(std::min<uint64_t>(appended_, kLength)); }
  // 0 is the latest, and `age` lies below the size.
  const Access& Ago(int age) const { return ring_[(appended_ - 1 - age) % kLength]; }

  // It may have died since.
  std::optional<Handle> SuccessorOf(Handle handle) const;
  // Whether the successor table has been right of late.
  bool is_repeating() const;

 private:
  struct Link {
    Handle next = 0;
    // It has come true since it was last wrong.
    bool proven = false;
  };

  // True if the table knew it.
  bool Learn(Handle from, Handle to);

  Roster roster_;
  absl::flat_hash_map<Handle, Link> successors_;
  std::array<Access, kLength> ring_;
  uint64_t appended_ = 0;
};

}  // namespace tensord::oracle
