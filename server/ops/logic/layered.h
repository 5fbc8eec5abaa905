// Gates as ordinary primitives, a layer at a time. This defines what the fused kernel computes, and
// serves where that has no room, and for its second gradient.
#pragma once

#include "kernels/ir/gates.h"
#include "server/ops/formula.h"

namespace tensord::ops {

// The int32 wires of the layer at `position` as int64, unless one is not below `inputs`. Then the
// op fails, with the complaint about its ir::StrayWire.
Value CheckWires(Value wires, int64_t position, int64_t inputs, graph::Complaint complaint,
                 const ir::Dims& parameters);

// Gates along an axis of x. The checked wires and the coefficients have x's rank, and one last axis
// more.
Value ApplyGates(Value x, Value coefficients, Value wires, int axis);

// What ir::GatesForm::kResult gives for these operands.
Value RunLayered(const ir::GateNetwork& network, const Values& operands);

}  // namespace tensord::ops
