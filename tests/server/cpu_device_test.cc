// The CPU's skeletons at the sizes where they change method, and on more threads than a test
// daemon has.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/cpu/device.h"

namespace tensord::kernels::cpu {
namespace {

using ir::DType;
using ir::ReduceOp;
using ir::Skeleton;

template <typename T>
constexpr DType kDType = std::floating_point<T> ? sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64
                                                : ir::UnsignedOfSize(sizeof(T));

// A launch with one operand. All axes but the last are row axes.
struct Job {
  Skeleton skeleton;
  ir::Shape shape;
  ir::Strides strides = ir::DenseStrides(shape);
  ir::Strides output_strides = strides;
  ReduceOp reduction = ReduceOp::kSum;
  int64_t k = 0;
  int threads = 5;
  std::function<absl::Status()> interruption = absl::OkStatus;
  absl::StatusCode outcome = absl::StatusCode::kOk;

  template <typename Out, typename In>
  std::vector<Out> Run(const std::vector<In>& x) const {
    ThreadPool pool(threads);
    const auto device = CreateDevice(pool);
    const ir::Kernel kernel = {skeleton, {{ir::Source::kBuffer, kDType<In>}}, {}, reduction};
    std::vector<Out> y(skeleton == Skeleton::kNonzero ? k : x.size());
    const auto input = *device->Allocate(x.size() * sizeof(In));
    const auto output = *device->Allocate(y.size() * sizeof(Out));
    std::memcpy(input->host_address(), x.data(), x.size() * sizeof(In));
    const Argument operand = {&strides, 0, input.get()};
    const Geometry geometry = {shape,
                               static_cast<int>(shape.size()) - 1,
                               {&operand, 1},
                               {&output_strides, 0, output.get()},
                               k};
    const auto schedule = device->Fit(kernel, geometry);
    const auto scratch = *device->Allocate(schedule->scratch_bytes + 1);
    const auto program = *device->Compile(kernel, *schedule);
    const absl::Status status =
        device->CreateStream(Purpose::kCompute)
            ->Launch(*program, {geometry, *schedule, scratch.get(), interruption});
    EXPECT_EQ(status.code(), outcome);
    std::memcpy(y.data(), output->host_address(), y.size() * sizeof(Out));
    return y;
  }
};

template <typename T, typename Function>
std::vector<T> Draw(int64_t count, Function function) {
  std::mt19937_64 random(count);
  std::vector<T> x(count);
  for (T& element : x) element = static_cast<T>(function(random()));
  return x;
}

using Spread = uint64_t (*)(uint64_t random);
constexpr Spread kSpreads[] = {
    [](uint64_t r) { return r; },
    [](uint64_t /*r*/) { return ~uint64_t{0}; },
    [](uint64_t r) { return r % 4 == 0 ? r : uint64_t{0}; },
    // Far apart, in clusters whose keys differ in their last bits alone.
    [](uint64_t r) { return (r % 3 << 62) + (r >> 54); },
    [](uint64_t r) { return (r & 0xfff0'0000'0000'0007); },
};

template <typename Key>
void CheckSorts(int64_t rows, int64_t columns) {
  for (const Spread spread : kSpreads) {
    const std::vector<Key> keys = Draw<Key>(rows * columns, spread);
    const auto sorted = Job{Skeleton::kSort, {rows, columns}}.Run<Key>(keys);
    const auto order = Job{Skeleton::kArgSort, {rows, columns}}.Run<uint64_t>(keys);
    // Positions in range whose (key, position) pairs ascend are the one stable order.
    int64_t faults = 0;
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t column = i % columns;
      const bool agrees =
          order[i] < static_cast<uint64_t>(columns) && sorted[i] == keys[i - column + order[i]];
      const bool ascends = column == 0 || sorted[i - 1] < sorted[i] ||
                           (sorted[i - 1] == sorted[i] && order[i - 1] < order[i]);
      faults += agrees && ascends ? 0 : 1;
    }
    EXPECT_EQ(faults, 0) << rows << " rows of " << columns;
  }
}

TEST(CpuDevice, SortsAreStableAtEveryRowLength) {
  for (const auto& [rows, columns] :
       {std::pair(3, 1), {9001, 9}, {35, 256}, {300, 257}, {2, 70'001}, {1, 300'007}}) {
    CheckSorts<uint32_t>(rows, columns);
    CheckSorts<uint64_t>(rows, columns);
  }
}

// It is cancelled once it has asked `patience` times.
Job Impatient(Skeleton skeleton, int64_t count, int patience) {
  const auto left = std::make_shared<std::atomic<int>>(patience);
  return {
      .skeleton = skeleton,
      .shape = {count},
      .interruption = [left] { return --*left < 0 ? absl::CancelledError() : absl::OkStatus(); },
      .outcome = absl::StatusCode::kCancelled};
}

TEST(CpuDevice, ACancelledSortStopsAtAnyStage) {
  const auto keys = Draw<uint64_t>(300'000, kSpreads[3]);
  for (int patience = 1; patience < 200; patience += 13) {
    Impatient(Skeleton::kArgSort, std::ssize(keys), patience).Run<int64_t>(keys);
  }
}

// Rows along memory and across it: short, in many bands, and long enough to be cut.
std::vector<Job> Scans() {
  std::vector<Job> jobs;
  for (const auto& [rows, columns] :
       {std::pair(1, 400'003), {3, 5000}, {2500, 7}, {9, 40'001}, {1100, 300}, {4200, 3}}) {
    jobs.push_back({Skeleton::kScan, {rows, columns}});
    jobs.push_back({Skeleton::kScan, {rows, columns}, {1, rows}});
  }
  return jobs;
}

TEST(CpuDevice, ACancelledScanLeavesNoThreadWaiting) {
  const std::vector<float> x(400'000);
  for (int patience = 1; patience < 150; patience += 13) {
    Impatient(Skeleton::kScan, std::ssize(x), patience).Run<float>(x);
  }
}

TEST(CpuDevice, ScansOfIntegersWrapInEveryLayout) {
  for (Job job : Scans()) {
    const auto x = Draw<uint64_t>(ir::ElementCount(job.shape), [](uint64_t r) { return r | 1; });
    for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kProduct}) {
      std::vector<uint64_t> expected = x;
      for (int64_t row = 0; row < job.shape[0]; ++row) {
        uint64_t* at = &expected[row * job.strides[0]];
        for (int64_t i = 1, step = job.strides[1]; i < job.shape[1]; ++i, at += step) {
          at[step] = op == ReduceOp::kSum ? *at + at[step] : *at * at[step];
        }
      }
      job.reduction = op;
      EXPECT_TRUE(job.Run<uint64_t>(x) == expected) << ir::ToString(job.shape);
    }
  }
}

template <typename T>
void CheckFloatScans() {
  constexpr int64_t kCount = 400'003;
  Job job = {Skeleton::kScan, {kCount}};
  const auto x = Draw<T>(kCount, [](uint64_t r) { return std::ldexp(r >> 12, -52); });
  const std::vector<T> y = job.Run<T>(x);
  // Every term is a multiple of 2^-52, so integers give the exact sums.
  __int128 exact = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    exact += static_cast<int64_t>(std::ldexp(x[i], 52));
    const T expected = std::ldexp(static_cast<T>(exact), -52);
    ASSERT_LE(std::abs(y[i] - expected), expected * std::numeric_limits<T>::epsilon()) << i;
  }
  job.threads = 1;
  EXPECT_TRUE(job.Run<T>(x) == y);

  const std::vector<T> zeros = job.Run<T>(std::vector<T>(kCount, -0.0));
  EXPECT_TRUE(std::ranges::all_of(zeros, [](T zero) { return std::signbit(zero); }));

  // The 0 comes first, so what would overflow without it never does.
  std::vector<T> ramp(kCount);
  std::iota(ramp.begin(), ramp.end(), 0);
  job.reduction = ReduceOp::kProduct;
  EXPECT_EQ(job.Run<T>(ramp).back(), 0);
}

TEST(CpuDevice, ScansOfFloatsAreAccurateAndRepeat) {
  CheckFloatScans<float>();
  CheckFloatScans<double>();
}

TEST(CpuDevice, NonzeroListsMasksOfEveryDensity) {
  for (const uint64_t one_in : {1, 2, 16, 5000}) {
    const auto mask = Draw<uint8_t>(600'037, [&](uint64_t r) { return r % one_in == 0; });
    std::vector<int64_t> expected;
    for (int64_t i = 0; i < std::ssize(mask); ++i) {
      if (mask[i] != 0) expected.push_back(i);
    }
    const Job job = {
        .skeleton = Skeleton::kNonzero, .shape = {std::ssize(mask)}, .k = std::ssize(expected)};
    EXPECT_TRUE(job.Run<int64_t>(mask) == expected) << one_in;
  }
}

}  // namespace
}  // namespace tensord::kernels::cpu
