// A network of gates as one kernel, whose gradient is another.
#pragma once

#include "kernels/ir/gates.h"
#include "server/ops/formula.h"

namespace tensord::ops {

// Whether it has cells, and the graph's device has room for it.
bool IsFused(const ir::GateNetwork& network, Value state);

// What ir::GatesForm::kResult gives for these operands, if the network IsFused.
Value RunFused(const ir::GateNetwork& network, const Values& operands);

// The last two operands, where every cell changes.
Value NoKey(graph::Graph& graph);
Value NoStep(graph::Graph& graph);

}  // namespace tensord::ops
