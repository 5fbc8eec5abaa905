// Skeleton::kAttention, on float32 and float64. A mask is boolean or has the query's dtype.
#pragma once

#include <memory>

#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {

std::shared_ptr<const Schedule> FitAttention(const ir::Kernel& kernel, const Geometry& geometry,
                                             int threads);
std::unique_ptr<CpuProgram> CompileAttention(ir::DType dtype);

}  // namespace tensord::kernels::cpu
