#pragma once

#include <memory>
#include <span>

#include "kernels/cuda/compiler.h"
#include "kernels/ir/custom.h"

namespace tensord::kernels::cuda {

struct CustomSchedule final : Schedule {
  explicit CustomSchedule(const Geometry& geometry);

  const ir::Custom custom;
};

// Also checks the number and the sizes of its parameters against the kernel's operands. What is the
// client's mistake is INVALID_ARGUMENT.
absl::StatusOr<std::unique_ptr<Module>> CompileCustom(Compiler& compiler, const ir::Kernel& kernel,
                                                      const ir::Custom& custom);

// `words` has each parameter, the output's address last.
absl::Status LaunchCustom(const Module& module, const LaunchArgs& args, std::span<uint64_t> words,
                          int64_t output_bytes, CUstream stream);

}  // namespace tensord::kernels::cuda
