#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/graph/idioms/counters.h"
#include "server/graph/idioms/draft.h"

namespace tensord::graph {

// The row-major positions that a load or a store reaches.
Counters::Line PositionsOf(const Counters& counters, const Idiom::Load& load);

// Builds the next `length` iterations of a loop side by side: each element of its body becomes a
// vector. They must lie within the counters' reach, and no load may see one of their stores, unless
// it has a period.
class Stretch {
 public:
  // By load: after so many iterations it gives the same values again.
  using Periods = absl::flat_hash_map<NodeId, int64_t>;

  Stretch(const Subgraph& loop, const Counters& counters, const Periods& periods, int64_t length);

  Draft& draft() { return draft_; }
  // Of a parameter or a fixed node, before the first of them.
  Value Initial(NodeId id) const { return {draft_.graph(), initials_[id]}; }
  // Its value in each iteration. They are in order if the condition depends on data.
  Value Vector(NodeId id);
  bool IsCondition(const Idiom::Variable& variable) const;
  // After the last.
  Value Final(const Idiom::Variable& variable);

 private:
  using Built = absl::flat_hash_map<NodeId, Value>;

  bool OnlyStoresDownward() const;
  Counters::Line InOrder(const Counters::Line& line) const;
  Value Build(NodeId id);
  Value Spread(Value element) const;
  Value Ramp(NodeId id) const;
  Value Load(const Idiom::Load& load) const;
  Value MapOf(NodeId id, const Values& inputs) const;
  Value Contributions(const Idiom::Variable& variable);
  Value Substitute(NodeId id, uint32_t variable, Built& built);
  Value Running(const Idiom::Variable& variable);
  Value Store(const Idiom::Variable& variable);

  const Subgraph& loop_;
  const Idiom& idiom_;
  const Counters& counters_;
  const Periods& periods_;
  const int64_t length_;
  Draft draft_;
  std::vector<NodeId> initials_;
  Built vectors_;
  // The last iteration comes first in every vector, so that kernels walk up through memory.
  bool backward_ = false;
};

}  // namespace tensord::graph
