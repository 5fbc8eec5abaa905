#include "server/runtime/buffer_pool.h"

#include <gtest/gtest.h>

#include "kernels/lru_cache.h"
#include "tests/server/faulty_device.h"

namespace tensord::runtime {
namespace {

constexpr int64_t kMiB = 1 << 20;

class Pool : public testing::Test {
 protected:
  auto Allocate(int64_t bytes) { return pool_.Allocate(bytes); }

  kernels::ThreadPool threads_{1};
  test::FaultyDevice device_{threads_};
  BufferPool pool_{device_, 1024 * kMiB};
};

TEST_F(Pool, ReusesMemoryForASimilarSize) {
  ASSERT_TRUE(Allocate(1'000'000).ok());
  const auto buffer = Allocate(999'000);
  EXPECT_EQ(device_.allocations, 1);
  EXPECT_EQ(pool_.used_bytes(), CapacityFor(1'000'000));
}

TEST_F(Pool, SparesMakeRoomUnderTheLimit) {
  ASSERT_TRUE(Allocate(768 * kMiB).ok());
  const auto held = Allocate(512 * kMiB);
  ASSERT_TRUE(held.ok());
  EXPECT_EQ(pool_.pooled_bytes(), 0);
  EXPECT_TRUE(absl::IsResourceExhausted(Allocate(512 * kMiB + 1).status()));
  EXPECT_TRUE(Allocate(512 * kMiB).ok());
}

TEST_F(Pool, GrowingSizesDoNotPileUp) {
  for (int64_t size = 1; size <= 100; ++size) ASSERT_TRUE(Allocate(size * kMiB).ok());
  EXPECT_LE(pool_.pooled_bytes(), 164 * kMiB);
}

TEST_F(Pool, GivesUpItsSparesWhenTheDeviceIsFull) {
  ASSERT_TRUE(Allocate(kMiB).ok());
  device_.refusals_left = 1;
  const auto buffer = Allocate(2 * kMiB);
  EXPECT_TRUE(buffer.ok());
  EXPECT_EQ(pool_.pooled_bytes(), 0);
}

TEST_F(Pool, ARefusalCostsNothing) {
  device_.refusals_left = 2;
  EXPECT_TRUE(absl::IsResourceExhausted(Allocate(1024 * kMiB).status()));
  EXPECT_EQ(pool_.used_bytes(), 0);
  EXPECT_TRUE(Allocate(1024 * kMiB).ok());
}

TEST_F(Pool, TrimsOnlyWhatHasLainIdle) {
  ASSERT_TRUE(Allocate(kMiB).ok());
  const Clock::time_point between = Clock::now();
  ASSERT_TRUE(Allocate(2 * kMiB).ok());
  pool_.Trim(between);
  EXPECT_EQ(pool_.pooled_bytes(), 2 * kMiB);
}

TEST(Cache, DropsTheLeastRecentlyUsed) {
  kernels::LruCache<int> cache(10 * kMiB);
  cache.Insert("a", std::make_shared<int>(1), 4 * kMiB);
  cache.Insert("b", std::make_shared<int>(2), 4 * kMiB);
  ASSERT_EQ(*cache.Find("a"), 1);
  cache.Insert("c", std::make_shared<int>(3), 4 * kMiB);
  cache.Insert("huge", std::make_shared<int>(4), 9 * kMiB);
  EXPECT_EQ(cache.Find("b"), nullptr);
  EXPECT_EQ(cache.Find("huge"), nullptr);
  EXPECT_EQ(*cache.Find("a") + *cache.Find("c"), 4);
  EXPECT_LE(cache.bytes(), 10 * kMiB);
}

}  // namespace
}  // namespace tensord::runtime
