// From a subgraph for one entry to the nodes for many. No entry can reach another's result,
// whatever the subgraph does.
#pragma once

#include <span>

#include "server/graph/subgraph.h"

namespace tensord::graph {

// The first `stacked` arguments have a further first axis, of one length above 0, and so has each
// result. The other arguments serve every entry.
Values Vectorize(const Subgraph& subgraph, std::span<const Value> arguments, size_t stacked);

}  // namespace tensord::graph
