#pragma once

#include <cstdint>
#include <memory>

#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {

std::unique_ptr<CpuProgram> CompileBytes();
int64_t BytesScratchBytes(const Geometry& geometry);

}  // namespace tensord::kernels::cpu
