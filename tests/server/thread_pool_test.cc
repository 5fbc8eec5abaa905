// Where the pool fails to make way, these tests do not end.
#include "kernels/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "kernels/fair_queue.h"

namespace tensord::kernels {
namespace {

void Await(ThreadPool& pool, const std::atomic<int>& count, int wanted) {
  while (count < wanted) {
    pool.Review();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(ThreadPool, LoopsMakeWayBetweenTheirCallsAndInsideThem) {
  for (const bool inside : {false, true}) {
    std::atomic<int> started = 0;
    std::atomic<int> served = 0;
    const auto tenant = std::make_shared<Share>();
    ThreadPool pool(2);
    const auto endless = [&] {
      ++started;
      while (served == 0) {
        pool.ParallelFor(1000, [&](int64_t /*index*/) {
          while (inside && served == 0) pool.Yield();
        });
      }
    };
    for (int i = 0; i < 5; ++i) pool.Post(endless, std::make_shared<Share>(tenant));
    Await(pool, started, 5);
    pool.Post([&] { ++served; }, std::make_shared<Share>(tenant));
    Await(pool, served, 1);
  }
}

TEST(ThreadPool, AnotherTenantGetsPastTasksThatNeverYield) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::atomic<int> started = 0;
  ThreadPool pool(2);
  const auto hog = std::make_shared<Share>();
  for (int i = 0; i < 2; ++i) pool.Post([&] { ++started, released.wait(); }, hog);
  Await(pool, started, 2);
  const auto other = std::make_shared<Share>();
  for (int i = 0; i < 20; ++i) pool.Post([&] { ++started; }, other);
  Await(pool, started, 22);
  release.set_value();
}

TEST(ThreadPool, NestedLoopsOfManySharesMakeEachCallOnceWithinTheSeats) {
  constexpr int kSeats = 3;
  constexpr int kTasks = 24;
  constexpr int kSide = 16;
  std::vector<std::atomic<int>> calls((kTasks + 1) * kSide * kSide);
  std::atomic<int> computing = 0;
  std::atomic<bool> overran = false;
  {
    const std::vector tenants = {std::make_shared<Share>(), std::make_shared<Share>()};
    ThreadPool pool(kSeats);
    const auto run = [&](int task) {
      pool.ParallelFor(kSide, [&](int64_t row) {
        pool.ParallelFor(kSide, [&](int64_t column) {
          // The spare seat, and the outsider.
          if (++computing > kSeats + 2) overran = true;
          std::this_thread::sleep_for(std::chrono::microseconds(row * column));
          --computing;
          ++calls[(task * kSide + row) * kSide + column];
        });
      });
    };
    std::atomic<int> finished = 0;
    for (int task = 0; task < kTasks; ++task) {
      pool.Post([&, task] { run(task), ++finished; }, std::make_shared<Share>(tenants[task % 2]));
    }
    run(kTasks);
    Await(pool, finished, kTasks);
  }
  EXPECT_FALSE(overran);
  for (const std::atomic<int>& count : calls) ASSERT_EQ(count, 1);
}

TEST(ThreadPool, OneSeatRunsTasksInOrderAndAllBeforeItEnds) {
  std::vector<int> order;
  {
    ThreadPool pool(1);
    for (int i = 0; i < 3; ++i) {
      pool.Post([&, i] {
        order.push_back(i);
        if (i == 2) pool.Post([&] { order.push_back(3); });
      });
    }
  }
  EXPECT_EQ(order, std::vector({0, 1, 2, 3}));
}

}  // namespace
}  // namespace tensord::kernels
