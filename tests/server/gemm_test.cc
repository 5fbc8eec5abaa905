// The CPU's matrix products, on each instruction set, against sums of whole numbers.
#include "kernels/cpu/gemm.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <vector>

#include "tests/server/targets.h"

namespace tensord::kernels::cpu {
namespace {

// With gaps between its lines, and nothing after the last.
template <typename T>
struct Gapped {
  Gapped(int64_t rows, int64_t columns, bool transposed, std::mt19937& random)
      : row_stride(transposed ? 1 : columns + 3),
        stride(transposed ? rows + 3 : 1),
        elements((rows - 1) * row_stride + (columns - 1) * stride + 1) {
    for (T& element : elements) element = static_cast<T>(random() % 9) - 4;
  }

  Block block() { return {elements.data(), row_stride, stride}; }
  T& operator()(int64_t row, int64_t column) {
    return elements[row * row_stride + column * stride];
  }

  int64_t row_stride;
  int64_t stride;
  std::vector<T> elements;
};

template <typename T>
void CheckRandomProducts(ir::DType dtype) {
  constexpr std::array<int64_t, 11> kSides = {1, 2, 5, 6, 7, 16, 33, 48, 64, 65, 150};
  std::mt19937 random(0);
  ThreadPool pool(1);
  const auto never = [] { return absl::OkStatus(); };
  Crew crew(pool, never);
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t m = kSides[random() % kSides.size()];
    const int64_t n = kSides[random() % kSides.size()];
    const int64_t k = trial % 30 == 0 ? 1100 + trial * 12 : kSides[random() % kSides.size()];
    Gapped<T> a(m, k, random() % 2 == 0, random);
    Gapped<T> b(k, n, random() % 2 == 0, random);
    Gapped<T> c(m, n, false, random);
    Gapped<T> expected = c;
    for (int64_t at = 0; at < m * n; ++at) {
      T& sum = expected(at / n, at % n) = 0;
      for (int64_t p = 0; p < k; ++p) sum += a(at / n, p) * b(p, at % n);
    }
    FindGemm(dtype)({m, n, k, a.block(), b.block(), c.block()}, crew);
    ASSERT_EQ(c.elements, expected.elements) << m << " by " << n << " over " << k;
  }
}

class GemmTest : public OnEachTarget {};

TEST_P(GemmTest, TakesAnyShapeAndOrder) {
  CheckRandomProducts<float>(ir::DType::kFloat32);
  CheckRandomProducts<double>(ir::DType::kFloat64);
}

INSTANTIATE_TEST_SUITE_P(Targets, GemmTest, testing::ValuesIn(Targets()), TargetName);

}  // namespace
}  // namespace tensord::kernels::cpu
