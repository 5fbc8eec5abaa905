// Reads networks and grids from a call, and says what is wrong with them.
#pragma once

#include <span>
#include <string>

#include "kernels/ir/gates.h"
#include "server/ops/formula.h"

namespace tensord::ops {

// Such as "update layer 3", for the layer at `position` when so many are the perception's.
std::string LayerName(int64_t position, int64_t perception);

// Of a state [..., height, width, channels], with the attribute `periodic`.
ir::Cells CellsOf(const Call& call, Value state);
// Without a perception, any axes but the last hold cells.
ir::Cells LooseCells(Value x);
// From the attributes `rate` and `steps`.
int64_t ChanceOf(const Call& call);
int64_t StepsOf(const Call& call);

// From the attributes `kernels`, `perception` and `update`, which the operands `coefficients` and
// `wires` must fit.
ir::GateNetwork NetworkOf(const Call& call, const ir::Cells& cells);
// Rejects a network whose outputs cannot be the next state.
void CheckOutputs(const ir::GateNetwork& network);

// As int32. What does not fit stays out of range.
Value NarrowWires(Value wires);
// A graph::Complaint about an ir::StrayWire, given the network's parameters.
absl::Status ComplainOfWire(std::span<const int64_t> parameters, int64_t offender);

}  // namespace tensord::ops
