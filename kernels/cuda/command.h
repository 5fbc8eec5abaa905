#pragma once

#include <array>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/cuda/gemm.h"

namespace tensord::kernels::cuda {

// One kernel launch or library call, with all its arguments.
struct Command {
  absl::Status Issue(CUstream stream) const;

  bool operator==(const Command&) const = default;

  // Commands with one identity run the same code.
  uint64_t identity = 0;
  // Either this,
  const Gemm* gemm = nullptr;
  // or these.
  CUfunction function = nullptr;
  std::array<uint32_t, 3> grid = {};
  std::array<uint32_t, 3> block = {};
  // The kernel's only parameter, or the library call's addresses.
  absl::InlinedVector<uint64_t, 16> words;
  uint32_t shared_bytes = 0;
};

inline absl::Status Command::Issue(CUstream stream) const {
  if (gemm != nullptr) return gemm->Launch(words, stream);
  void* parameter = const_cast<uint64_t*>(words.data());
  return driver().cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                 shared_bytes, stream, &parameter, nullptr);
}

}  // namespace tensord::kernels::cuda
