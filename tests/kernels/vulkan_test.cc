// What is particular to the Vulkan back end: its barriers, its heap and its own exact arithmetic.
#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "kernels/vulkan/hazards.h"
#include "kernels/vulkan/heap.h"
#include "tests/kernels/differential.h"
#include "tests/kernels/jobs.h"

namespace tensord::test {
namespace {

using enum ir::DType;
using kernels::vulkan::Access;

TEST(VulkanHazards, NoConflictIsMissedAndWholeBuffersMakeNoOther) {
  std::mt19937 random(1);
  std::array<kernels::Memory, 12> memories;
  for (const bool whole : {true, false}) {
    kernels::vulkan::Hazards hazards;
    std::vector<Access> since_barrier;
    for (int command = 0; command < 5000; ++command) {
      std::vector<Access> accesses(1 + random() % 3);
      for (Access& access : accesses) {
        access = {&memories[random() % memories.size()], random() % 3 == 0};
        if (whole) continue;
        access.begin = static_cast<int64_t>(random() % 16);
        access.end = access.begin + 1 + static_cast<int64_t>(random() % 4);
      }
      const bool conflicts = std::ranges::any_of(accesses, [&](const Access& a) {
        return std::ranges::any_of(since_barrier, [&](const Access& b) {
          return a.memory == b.memory && (a.writes || b.writes) && a.begin < b.end &&
                 b.begin < a.end;
        });
      });
      const bool barrier = hazards.Admit(accesses);
      ASSERT_TRUE(whole ? barrier == conflicts : barrier >= conflicts) << command;
      if (barrier) since_barrier.clear();
      since_barrier.insert(since_barrier.end(), accesses.begin(), accesses.end());
    }
  }
}

class VulkanTest : public DifferentialTest {
 protected:
  static int64_t Slabs() { return gpu().stats().at("slabs"); }

  // Any bits, exponents close enough for long quotients, and squares with their neighbours.
  template <typename T, typename Word>
  static void CheckExactArithmetic(ir::DType dtype) {
    constexpr int64_t kSize = 300'000;
    std::mt19937_64 random(2);
    std::vector<T> x(kSize);
    std::vector<T> y(kSize);
    for (int64_t i = 0; i < kSize; ++i) {
      const auto bits = [&](uint64_t shift) { return std::bit_cast<T>(Word(random()) >> shift); };
      y[i] = i % 5 == 0   ? bits(random() % (8 * sizeof(T)))
             : i % 5 == 1 ? T(random() % 4096)
                          : bits(0);
      x[i] = i % 3 == 0 ? bits(0) : i % 3 == 1 ? y[i] * y[i] : bits(random() % (8 * sizeof(T)));
      if (i % 7 == 0) x[i] = std::nextafter(x[i], T(i % 2));
    }
    const auto check = [&](ir::ScalarOp op, const auto& exact) {
      Job job(ir::Skeleton::kMap, {kSize});
      std::vector args = {job.Load(dtype, {.strides = {1}, .data = BytesOf(x)})};
      if (op == ir::ScalarOp::kDivide)
        args.push_back(job.Load(dtype, {.strides = {1}, .data = BytesOf(y)}));
      job.Apply(op, args);
      std::vector<T> expected(kSize);
      std::ranges::transform(x, y, expected.begin(), exact);
      CheckGpu(job, {BytesOf(expected)});
    };
    check(ir::ScalarOp::kDivide, std::divides());
    check(ir::ScalarOp::kSqrt, [](T a, T /*b*/) { return std::sqrt(a); });
  }
};

TEST_F(VulkanTest, QuotientsAndRootsAreRoundedCorrectly) {
  CheckExactArithmetic<float, uint32_t>(kFloat32);
  CheckExactArithmetic<double, uint64_t>(kFloat64);
}

TEST_F(VulkanTest, TensorsShareSlabsWithoutOverlapAndGiveThemBack) {
  gpu().Trim();
  ASSERT_EQ(Slabs(), 0);
  std::mt19937 random(3);
  std::map<uint64_t, std::pair<int64_t, std::unique_ptr<kernels::Memory>>> live;
  int64_t live_bytes = 0;
  for (int step = 0; step < 20'000; ++step) {
    if (live.size() >= 1000) {
      const auto victim = std::next(live.begin(), static_cast<int>(random() % live.size()));
      live_bytes -= victim->second.first;
      live.erase(victim);
    }
    const auto bytes = static_cast<int64_t>(1 + random() % (1 << random() % 23));
    auto memory = gpu().Allocate(bytes).value();
    const auto& part = kernels::vulkan::PartOf(*memory);
    ASSERT_LE(part.start() + bytes, part.slab().bytes);
    const uint64_t address = part.slab().address + part.start();
    ASSERT_EQ(address % 64, 0);
    const auto [placed, is_new] = live.try_emplace(address, bytes, std::move(memory));
    ASSERT_TRUE(is_new);
    live_bytes += bytes;
    const auto next = std::next(placed);
    ASSERT_TRUE(next == live.end() || address + bytes <= next->first);
    ASSERT_TRUE(placed == live.begin() ||
                std::prev(placed)->first + std::prev(placed)->second.first <= address);
  }
  EXPECT_LE(Slabs(), 2 + 3 * live_bytes / 2 / (64 << 20));
  live.clear();
  EXPECT_EQ(Slabs(), 1);
  gpu().Trim();
  EXPECT_EQ(Slabs(), 0);
}

}  // namespace
}  // namespace tensord::test
