// Runs jobs on both a GPU back end and the CPU's. BACK_END may say vulkan, in place of CUDA.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>

#include "kernels/thread_pool.h"
#include "tests/kernels/run.h"

namespace tensord::test {

bool OnVulkan();
// Past what 32 bits can count. lavapipe cannot allocate so much, so there it is only far enough to
// take the kernels with 64-bit indices.
inline const int64_t kFar = (int64_t{1} << (OnVulkan() ? 30 : 32)) + 48;

class DifferentialTest : public testing::Test {
 protected:
  static void SetUpTestSuite();
  static void TearDownTestSuite();

  static kernels::Device& gpu() { return gpu_->device(); }
  // These pass over a job that the GPU says it lacks. That it agrees with the CPU.
  static void Check(const Job& job);
  // That the GPU leaves `expected` in the output's buffer.
  static void CheckGpu(const Job& job, const Outcome& expected);
  // That both do.
  static void Check(const Job& job, const Bytes& expected);

 private:
  static inline std::unique_ptr<kernels::ThreadPool> pool_;
  static inline std::optional<Runner> cpu_;
  static inline std::optional<Runner> gpu_;
};

}  // namespace tensord::test
