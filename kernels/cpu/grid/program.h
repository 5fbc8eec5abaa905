#pragma once

#include <memory>

#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {

std::shared_ptr<const Schedule> FitGrid(const Geometry& geometry, int threads);
std::unique_ptr<CpuProgram> CompileGrid();

}  // namespace tensord::kernels::cpu
