#pragma once

#include <cstdint>
#include <memory>

#include "kernels/cpu/crew.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

// A kernel, ready for this processor. How it splits its work depends on the launch alone, never on
// the number of threads, so results do not either.
class CpuProgram : public Program {
 public:
  virtual void Run(const LaunchArgs& args, Crew& crew) const = 0;
};

// For the skeletons that have a scalar program.
std::unique_ptr<CpuProgram> CompileFused(const ir::Kernel& kernel);
std::unique_ptr<CpuProgram> CompileMatmul(ir::DType dtype);
std::unique_ptr<CpuProgram> CompileTopK(ir::DType dtype);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Elements times instructions: about 50 microseconds, well above the cost of waking a thread.
inline constexpr int64_t kTaskWork = 1 << 20;

}  // namespace tensord::kernels::cpu
