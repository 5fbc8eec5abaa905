#pragma once

#include <optional>
#include <vector>

#include "server/graph/idioms/idiom.h"

namespace tensord::graph {

// The first half of the analysis: every single number that varies is still a kElement, and every
// variable but an array a kAssign.
struct Reading {
  Idiom idiom;
  // Every check of an index.
  std::vector<NodeId> checks;
};

// None if the body has a node that is neither fixed nor about one element.
std::optional<Reading> ReadTerms(const Subgraph& loop);

}  // namespace tensord::graph
