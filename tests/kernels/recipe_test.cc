// Recipes for geometries far too large to run, and how few variants serve many shapes.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "kernels/emit/space.h"
#include "tests/kernels/jobs.h"

namespace tensord::test {
namespace {

using enum ir::DType;
using enum ir::ReduceOp;
using ir::Shape;
using kernels::emit::Pass;
using kernels::emit::Recipe;

constexpr int kMultiprocessors = 132;

constexpr int64_t Power(int exponent) { return int64_t{1} << exponent; }

// One of each skeleton that fits this matrix.
std::vector<Job> JobsOver(int64_t rows, int64_t columns) {
  const Shape shape = {rows, columns};
  std::vector<Job> jobs = {Put(kFloat32, 1000, rows, columns, Indices({1, 0}, 1000)),
                           Matmul(kInt32, {rows, columns, 1}),
                           Matmul(kInt32, {rows, 1, columns}),
                           Matmul(kInt32, {rows, 1, 1, columns}),
                           Sort(ir::Skeleton::kArgSort, kUInt64, shape),
                           Nonzero(rows * columns, 1)};
  for (const View& view : {Dense(shape), ColumnMajor(shape)}) {
    jobs.push_back(Add(kFloat64, shape, view, {{0, 1}}));
    jobs.push_back(Reduction(kArgMax, kFloat32, shape, 1, view));
    jobs.push_back(Scan(kSum, kFloat64, shape, view));
    for (const int64_t k : {int64_t{10}, int64_t{100}, columns}) {
      jobs.push_back(TopK(kFloat32, shape, view, std::min(k, columns)));
    }
  }
  if (columns <= ir::kMaxRowLength) jobs.push_back(Softmax(kFloat32, rows, columns));
  return jobs;
}

TEST(RecipeTest, LaunchesStayWithinTheLimits) {
  for (const int size : {0, 10, 29, 31, 32, 33, 40, 48}) {
    for (int split = 0; split <= size; ++split) {
      const int64_t columns = Power(split) - (split % 3 == 2 ? 1 : 0);
      for (const Job& job : JobsOver(Power(size - split), columns)) {
        SCOPED_TRACE(job.Describe());
        const Recipe recipe = job.RecipeFor(kMultiprocessors);
        ASSERT_FALSE(recipe.passes.empty());
        EXPECT_TRUE(recipe.form.wide || size < 31);
        EXPECT_LE(recipe.scratch_bytes, 64 * Power(size));
        for (const Pass& pass : recipe.passes) {
          EXPECT_TRUE(pass.grid[0] >= 1 && pass.grid[0] < Power(31));
          EXPECT_TRUE(pass.grid[1] >= 1 && pass.grid[1] < Power(16) && pass.grid[2] == 1);
          EXPECT_TRUE(recipe.form.wide || pass.grid[1] == 1);
          const uint32_t threads = pass.block[0] * pass.block[1] * pass.block[2];
          EXPECT_TRUE(threads >= 32 && threads <= 512 && threads % 32 == 0) << threads;
        }
      }
    }
  }
}

TEST(RecipeTest, AHugeMapHasALaneForEveryElement) {
  const Recipe recipe = Scale(kFloat64, {ir::kMaxElements}, {{1}}).RecipeFor(kMultiprocessors);
  const Pass& pass = recipe.passes.at(0);
  EXPECT_GE(int64_t{pass.grid[0]} * pass.grid[1] * pass.block[0] * recipe.form.lanes(),
            ir::kMaxElements);
}

// No kernel that a test can afford to run has such indices.
TEST(RecipeTest, DivisorsAreExactUpToTheTopBit) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 100'000; ++i) {
    const int bits = i % 2 == 0 ? 32 : 64;
    const uint64_t top = (uint64_t{1} << (bits - 1)) - 1;
    const uint64_t divisor = 1 + (random() % top >> random() % (bits - 1));
    Pass pass;
    AddDivisor(pass, {.wide = bits == 64}, static_cast<int64_t>(divisor));
    for (const uint64_t n : {top, top - top % divisor, top - top % divisor - 1, random() % top}) {
      const auto high = static_cast<uint64_t>(__uint128_t{n} * pass.constants[1] >> bits);
      ASSERT_EQ((high + n) >> pass.constants[2], n / divisor) << n << " / " << divisor;
    }
  }
}

TEST(RecipeTest, TheMostAxesAndOperandsFitInTheParameters) {
  const Shape shape(ir::kMaxRank, 2);
  Job job(ir::Skeleton::kMap, shape);
  int sum = job.Load(kInt8, ColumnMajor(shape));
  while (job.operands.size() < ir::kMaxOperands) {
    sum = job.Apply(ir::ScalarOp::kAdd, {sum, job.Load(kInt8, Dense(shape))});
  }
  const Recipe recipe = job.RecipeFor(kMultiprocessors);
  EXPECT_LE(8 * (2 + ir::kMaxOperands + recipe.passes.at(0).constants.size()), 32764);
}

TEST(RecipeTest, VariantsHoldNoSizes) {
  std::mt19937_64 random(1);
  const auto side = [&] { return static_cast<int64_t>(2 + random() % (2U << random() % 13)); };
  std::map<std::string, std::set<std::string>> variants;
  for (int i = 0; i < 10'000; ++i) {
    const Shape shape = {side(), side()};
    const auto add = [&](const char* name, const Job& job) {
      variants[name].insert(job.RecipeFor(kMultiprocessors).variant);
    };
    add("scale", Scale(kFloat32, shape, Dense(shape)));
    add("bias", Add(kFloat32, shape, Dense(shape), {{0, 1}}));
    add("row sums", Reduction(kSum, kFloat32, shape, 1, Dense(shape)));
    add("column sums", Reduction(kSum, kFloat32, shape, 1, ColumnMajor(shape)));
    add("softmax", Softmax(kFloat32, shape[0], 2 * shape[1] - 3));
    add("top_k", TopK(kFloat32, shape, Dense(shape), std::min(side(), shape[1])));
    add("row scans", Scan(kSum, kFloat32, shape, Dense(shape)));
    add("column scans", Scan(kSum, kFloat32, shape, ColumnMajor(shape)));
    add("sort", Sort(ir::Skeleton::kSort, kUInt32, shape));
    add("nonzero", Nonzero(shape[0] * shape[1], shape[0]));
  }
  std::map<std::string, size_t> counts;
  for (const auto& [name, seen] : variants) counts[name] = seen.size();
  EXPECT_EQ(counts, (std::map<std::string, size_t>{{"scale", 1},
                                                   {"bias", 2},
                                                   {"row sums", 2},
                                                   {"column sums", 1},
                                                   {"softmax", 3},
                                                   {"top_k", 2},
                                                   {"row scans", 2},
                                                   {"column scans", 1},
                                                   {"sort", 2},
                                                   {"nonzero", 1}}));
}

TEST(RecipeTest, AScatterNeedsScratchForItsIndicesAlone) {
  const Job job = Put(kFloat32, Power(30), 1000, 4096, Indices({1, 0}, Power(30)));
  EXPECT_LE(job.RecipeFor(kMultiprocessors).scratch_bytes, 48 * 1000);
}

TEST(RecipeTest, ASortNeedsScratchForLittleMoreThanItsKeys) {
  const int64_t size = Power(24);
  const auto scratch = [](const Job& job) { return job.RecipeFor(kMultiprocessors).scratch_bytes; };
  EXPECT_LE(scratch(Sort(ir::Skeleton::kSort, kUInt32, {size})), 4 * size + Power(21));
  EXPECT_LE(scratch(Sort(ir::Skeleton::kArgSort, kUInt32, {size})), 12 * size + Power(21));
  EXPECT_EQ(scratch(Sort(ir::Skeleton::kArgSort, kUInt64, {size, 2048})), 0);
}

TEST(RecipeTest, AScanOfManyRowsReadsThemOnce) {
  const Shape shape = {100'000, 100'000};
  for (const View& view : {Dense(shape), ColumnMajor(shape)}) {
    EXPECT_EQ(Scan(kSum, kFloat32, shape, view).RecipeFor(kMultiprocessors).passes.size(), 1U);
  }
}

constexpr auto kGatesForms = {ir::GatesForm::kResult, ir::GatesForm::kGradients};

TEST(RecipeTest, OneVariantServesThePublishedGatesAtEverySize) {
  for (const ir::GatesForm form : kGatesForms) {
    std::set<std::string> variants;
    for (const int64_t side : {1, 16, 128, 1024}) {
      for (const ir::DType dtype : {kFloat32, kFloat64}) {
        const Recipe recipe = Gates(form, dtype, Checkerboard(side)).RecipeFor(kMultiprocessors);
        EXPECT_FALSE(recipe.form.spills);
        EXPECT_EQ(recipe.passes.size(), form == ir::GatesForm::kResult ? 1U : 3U);
        variants.insert(recipe.variant);
      }
    }
    EXPECT_EQ(variants.size(), 1U);
  }
}

TEST(RecipeTest, GatesSpreadFewCellsAndPackMany) {
  const auto pass = [](int64_t side) {
    const Job job = Gates(ir::GatesForm::kResult, kFloat32, Checkerboard(side));
    return job.RecipeFor(kMultiprocessors).passes.at(0);
  };
  EXPECT_GE(pass(16).grid[0], 64U);
  EXPECT_GE(pass(16).block[1], 256U);
  // Rows span all the banks, and three blocks share a multiprocessor.
  EXPECT_EQ(pass(1024).block[0], 8U);
  EXPECT_LE(pass(1024).shared_bytes, 75U << 10);
}

TEST(RecipeTest, TheLargestFusibleGatesStayWithinTheLimits) {
  const ir::Cells grid = {1, 1024, 1024, 1};
  for (const ir::GateNetwork& network : {ir::GateNetwork{grid, 1, {}, ir::Dims(64, 4096)},
                                         {grid, 1, {}, ir::Dims(512, 512)},
                                         {grid, 1, ir::Dims(64, 4095), {}},
                                         {{1, 8, 8, 2048}, 1, {127, 1}, {}}}) {
    ASSERT_TRUE(network.IsFusible(/*is_accelerator=*/true));
    for (const ir::GatesForm form : kGatesForms) {
      const Job job = Gates(form, kFloat64, network);
      for (const int64_t shared_bytes : {64 << 10, 227 << 10}) {
        const Recipe recipe = job.RecipeFor(kMultiprocessors, shared_bytes);
        EXPECT_LE(recipe.scratch_bytes, 384 << 20);
        for (const Pass& pass : recipe.passes) {
          const uint32_t threads = pass.block[0] * pass.block[1];
          EXPECT_TRUE(threads <= 512 && threads % 32 == 0) << threads;
          EXPECT_LE(pass.shared_bytes, shared_bytes);
          EXPECT_LE(8 * (2 + job.operands.size() + pass.constants.size()), 32764U);
        }
      }
    }
  }
}

TEST(RecipeTest, GridOpsShareOneVariantAndTakeBoundedScratchMemory) {
  using kernels::grid::Op;
  std::set<std::string> variants;
  const auto scratch = [&](Op op, int64_t tasks, int room) {
    const Recipe recipe = GridOp(op, tasks, room).RecipeFor(kMultiprocessors);
    variants.insert(recipe.variant);
    return recipe.scratch_bytes;
  };
  EXPECT_EQ(scratch(Op::kDifference, 1'000'000, 1024), 0);
  EXPECT_EQ(scratch(Op::kMerge, 1000, 65536), 0);
  EXPECT_EQ(scratch(Op::kDifference, 2, 65536), 2 * 20 * 65536);
  EXPECT_LE(scratch(Op::kDifference, 10'000, 65536), int64_t{10'000} * 3 * 65536 / 4);
  EXPECT_LE(scratch(Op::kScore, 16, 65536), 2 << 20);
  EXPECT_LE(scratch(Op::kScore, 100'000'000, 65536), int64_t{kMultiprocessors} << 23);
  EXPECT_LE(scratch(Op::kScore, 100'000'000, 1024), int64_t{kMultiprocessors} << 20);
  EXPECT_EQ(variants.size(), 1U);
}

TEST(RecipeTest, OneLongRowIsSpreadOverEveryMultiprocessor) {
  for (const Job& job :
       {TopK(kFloat32, {1'000'000}, {{1}}, 10), TopK(kFloat32, {1'000'000}, {{1}}, 100),
        Reduction(kSum, kFloat32, {4'000'000}, 1, {{1}}), Matmul(kFloat32, {2, 2, 4'000'000}),
        Matmul(kInt32, {50, 50, 100'000}), Scan(kSum, kFloat32, {4'000'000}, {{1}}),
        Scan(kSum, kFloat32, {3, 1'000'000}, {{1, 3}}),
        Sort(ir::Skeleton::kSort, kUInt32, {1'000'000}), Nonzero(4'000'000, 1)}) {
    EXPECT_GE(job.RecipeFor(kMultiprocessors).passes.at(0).grid[0], kMultiprocessors)
        << job.Describe();
  }
}

}  // namespace
}  // namespace tensord::test
