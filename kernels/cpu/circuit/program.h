#pragma once

#include <memory>

#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {

std::shared_ptr<const Schedule> FitCircuit(const ir::Kernel& kernel, const Geometry& geometry,
                                           int threads);
std::unique_ptr<CpuProgram> CompileCircuit(const ir::Kernel& kernel);

}  // namespace tensord::kernels::cpu
