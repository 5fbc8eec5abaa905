#pragma once

#include "kernels/device.h"

namespace tensord::kernels::cpu {

// Runs ir::CircuitForm::kExtract.
void ExtractCircuit(const LaunchArgs& args);

}  // namespace tensord::kernels::cpu
