#pragma once

#include <string>

#include "kernels/lookup_tables.h"

namespace tensord::kernels::emit {

// The function `Evaluate` that cuda/circuit.cuh declares, as straight-line code.
std::string PrintCircuit(const TableCircuit& circuit);

}  // namespace tensord::kernels::emit
