// Runs jobs on both the CUDA back end and the CPU's.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>

#include "kernels/thread_pool.h"
#include "tests/kernels/run.h"

namespace tensord::test {

// Past what 32 bits can count.
inline constexpr int64_t kFar = (int64_t{1} << 32) + 48;

class DifferentialTest : public testing::Test {
 protected:
  static void SetUpTestSuite();
  static void TearDownTestSuite();

  // That the GPU agrees with the CPU.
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
