#pragma once

#include <optional>

#include "kernels/ir/circuit.h"

namespace tensord::kernels {

// An equal circuit, read off the outputs' binary decision diagram: a two-way choice for each node.
// Training leaves much redundancy that no look at neighbouring gates finds, and a diagram has none
// of it. But a diagram may be huge, so this gives up after a few milliseconds' worth of steps.
std::optional<ir::Circuit> ThroughDecisionDiagram(const ir::Circuit& circuit);

}  // namespace tensord::kernels
