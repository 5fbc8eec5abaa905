#pragma once

#include <cstdint>
#include <memory>

#include "kernels/arithmetic.h"
#include "kernels/cpu/crew.h"
#include "kernels/cpu/range.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

// A kernel, ready for this processor. Its results never depend on the number of threads: where the
// order of the work could show, the launch alone decides how it is split.
class CpuProgram : public Program {
 public:
  virtual void Run(const LaunchArgs& args, Crew& crew) const = 0;
  virtual void RunTogether(std::span<const LaunchArgs> launches, Crew& crew) const {
    for (const LaunchArgs& args : launches) Run(args, crew);
  }
};

// For the skeletons that have a scalar program.
std::unique_ptr<CpuProgram> CompileFused(const ir::Kernel& kernel, const Schedule& schedule = {});
std::unique_ptr<CpuProgram> CompileMatmul(ir::DType dtype);
std::unique_ptr<CpuProgram> CompileConvolution(ir::DType dtype);
std::unique_ptr<CpuProgram> CompilePooling(const ir::Kernel& kernel);
std::unique_ptr<CpuProgram> CompileTopK(ir::DType dtype);
std::unique_ptr<CpuProgram> CompileScan(const ir::Kernel& kernel);
// For kSort and kArgSort.
std::unique_ptr<CpuProgram> CompileSort(const ir::Kernel& kernel);
std::unique_ptr<CpuProgram> CompileNonzero();
std::unique_ptr<CpuProgram> CompileScatterAdd(ir::DType dtype);

// What a launch of those needs for itself.
std::shared_ptr<const Schedule> FitConvolution(const ir::Kernel& kernel, const Geometry& geometry,
                                               int threads);
std::shared_ptr<const Schedule> FitFused(const ir::Kernel& kernel, const Geometry& geometry);
int64_t NonzeroScratchBytes(const Geometry& geometry);
int64_t ScatterAddScratchBytes(const ir::Kernel& kernel, const Geometry& geometry);

// Elements times instructions: about 50 microseconds, well above the cost of waking a thread.
inline constexpr int64_t kTaskWork = 1 << 20;

}  // namespace tensord::kernels::cpu
