// The skeletons whose results follow the order of a row, against the standard library. The sizes
// are on both sides of each boundary at which a GPU of four multiprocessors divides work anew.
#include <algorithm>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "tests/kernels/differential.h"
#include "tests/kernels/jobs.h"

namespace tensord::test {
namespace {

using enum ir::DType;
using enum ir::ReduceOp;
using ir::Shape;
using ir::Skeleton;

// Random bits, as `make` turns them into elements.
template <typename Make>
auto Draw(int64_t size, Make make) {
  std::mt19937_64 random(size);
  std::vector<decltype(make(0))> values(size);
  for (auto& value : values) value = make(random());
  return values;
}

class OrderTest : public DifferentialTest {
 protected:
  // Along the middle axis of a dense tensor of this shape, with `Wide` as the running result.
  template <typename Wide, typename T>
  static void CheckScan(ir::ReduceOp op, ir::DType dtype, const Shape& shape,
                        const std::vector<T>& terms) {
    const int64_t length = shape[1];
    const int64_t stride = shape[2];
    std::vector<Wide> running(terms.begin(), terms.end());
    for (int64_t i = 0; i < std::ssize(terms); ++i) {
      if (i / stride % length == 0) continue;
      running[i] = op == kSum ? running[i - stride] + running[i] : running[i - stride] * running[i];
    }
    const View view = {.strides = {length * stride, 1, stride}, .data = BytesOf(terms)};
    Job job = Scan(op, dtype, {shape[0], stride, length}, view);
    if (length % 2 == 0) job.overwrites = 0;
    Check(job, BytesOf(std::vector<T>(running.begin(), running.end())));
  }

  // The sums have more bits than the terms' dtype, so one that rounded on the way would show.
  static void CheckScans(const Shape& shape) {
    const int64_t size = ir::ElementCount(shape);
    CheckScan<double>(kSum, kFloat32, shape,
                      Draw(size, [](uint64_t bits) { return static_cast<float>(bits >> 40); }));
    CheckScan<uint64_t>(kProduct, kUInt64, shape,
                        Draw(size, [](uint64_t bits) { return bits | 1; }));
  }

  // The job and what it should give, for keys that keep the bits of `mask`.
  template <typename Key>
  static std::pair<Job, Bytes> SortOf(Skeleton skeleton, int64_t rows, int64_t length, Key mask) {
    // The greatest key is also what fills up a row.
    std::vector<Key> keys = Draw(rows * length, [mask](uint64_t bits) -> Key {
      return bits % 61 == 0 ? std::numeric_limits<Key>::max() : bits & mask;
    });
    Job job = Sort(skeleton, ir::UnsignedOfSize(sizeof(Key)), {rows, length});
    job.operands[0].data = BytesOf(keys);
    std::vector<int64_t> positions(keys.size());
    for (int64_t first = 0; first < rows * length; first += length) {
      const auto row = std::span(keys).subspan(first, length);
      const auto order = std::span(positions).subspan(first, length);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [row](int64_t position) { return row[position]; });
      std::ranges::sort(row);
    }
    return {job, skeleton == Skeleton::kSort ? BytesOf(keys) : BytesOf(positions)};
  }

  template <typename Key>
  static void CheckSort(Skeleton skeleton, int64_t rows, int64_t length, Key mask = ~Key{0}) {
    const auto [job, expected] = SortOf(skeleton, rows, length, mask);
    Check(job, expected);
  }

  // One element in `sparsity` is true, as is the last.
  static void CheckNonzero(int64_t size, uint64_t sparsity, int64_t lead = 0) {
    auto mask = Draw(size, [&](uint64_t bits) -> uint8_t { return bits % sparsity == 0 ? 1 : 0; });
    mask.back() = 1;
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < size; ++i) {
      if (mask[i] != 0) positions.push_back(i);
    }
    Job job = Nonzero(size, std::ssize(positions));
    job.operands[0].lead = lead;
    job.operands[0].data = BytesOf(mask);
    Check(job, BytesOf(positions));
  }
};

TEST_F(OrderTest, ScansAlongMemory) {
  // Part of a warp, a warp, and several.
  for (const int64_t length : {1, 2, 5, 64, 65, 128, 129, 512, 513, 1030})
    CheckScans({9, length, 1});
  CheckScans({70, 1100, 1});
  // The first rows to be cut have eight steps.
  for (const int64_t length : {4097, 14'336, 14'337, 28'672, 28'673}) CheckScans({1, length, 1});
  CheckScans({2, 33'000, 1});
}

TEST_F(OrderTest, ScansAcrossMemory) {
  for (const Shape& shape : {Shape{1, 1, 5},
                             {1, 2, 1100},
                             {1, 16, 130},
                             {1, 17, 130},
                             {1, 33, 64},
                             {1, 224, 128},
                             {1, 225, 128},
                             {1, 900, 30},
                             {1, 20'001, 2},
                             {5, 40, 7}}) {
    CheckScans(shape);
  }
  // More pieces than a block merges in a step.
  CheckScans({1, 3300, 65});
}

TEST_F(OrderTest, Float64SumsCarryTheirErrorsAndKeepNegativeZeros) {
  for (const Shape& shape : {Shape{1, 16'000, 1}, {1, 4000, 4}}) {
    const auto large = Draw(16'000, [](uint64_t bits) { return static_cast<double>(bits >> 15); });
    CheckScan<uint64_t>(kSum, kFloat64, shape, large);
    std::vector<double> special(16'000, -0.0);
    special[9000] = std::numeric_limits<double>::infinity();
    special[15'000] = -special[9000];
    CheckScan<double>(kSum, kFloat64, shape, special);
  }
}

// Only neighbouring factors meet, so those that cancel never pile up.
TEST_F(OrderTest, ProductsThatCancelDoNotOverflow) {
  std::vector<float> factors(30'000, 0x1p100F);
  for (size_t i = 1; i < factors.size(); i += 2) factors[i] = -0x1p-100F;
  CheckScan<double>(kProduct, kFloat32, {1, 30'000, 1}, factors);
}

TEST_F(OrderTest, ScansTakeAnyStrides) {
  const Shape shape = {3, 5, 700};
  Job reversed = Scan(kSum, kInt64, shape, Lead({{700, 0, -1}}, 1));
  reversed.output = ColumnMajor(shape);
  Check(reversed);
  Job far = Scan(kSum, kFloat32, {2, 300}, {{kFar / 3, 1}});
  far.output = Lead(Dense(far.shape), 1);
  Check(far);
}

TEST_F(OrderTest, ShortRowsSortInABlock) {
  // In registers, by shuffles, and through shared memory.
  for (const int64_t length : {1, 2, 3, 8, 9, 256, 257, 1000, 2048}) {
    const int64_t rows = length < 10 ? 300 : 3;
    CheckSort<uint32_t>(Skeleton::kSort, rows, length);
    CheckSort<uint64_t>(Skeleton::kArgSort, rows, length, 0x8000'0001'8000'0003);
  }
  CheckSort<uint64_t>(Skeleton::kSort, 1, 300);
  CheckSort<uint32_t>(Skeleton::kArgSort, 1, 300, 0x8000'0007);
}

TEST_F(OrderTest, LongRowsSortByDigits) {
  for (const int64_t length : {2049, 4096, 4097}) {
    CheckSort<uint32_t>(Skeleton::kSort, 1, length);
    CheckSort<uint32_t>(Skeleton::kArgSort, 2, length, 0x8103'0180);
  }
  CheckSort<uint64_t>(Skeleton::kSort, 1, 4100);
  CheckSort<uint64_t>(Skeleton::kArgSort, 2, 2049, 0x8001'0101'0101'0101);
  // So many rows that a block takes more than a step.
  CheckSort<uint32_t>(Skeleton::kArgSort, 25, 4200);
}

// Rows that lie far apart need the indices of a tensor too large to sort here.
TEST_F(OrderTest, SortsWithWideIndices) {
  for (const int64_t length : {300, 2100}) {
    auto [job, expected] = SortOf<uint32_t>(Skeleton::kArgSort, 2, length, 0x8103'0180);
    job.operands[0].strides[0] = kFar / 3;
    CheckGpu(job, {expected});
  }
}

TEST_F(OrderTest, NonzeroClosesUp) {
  for (const int64_t size : {1, 15, 16, 17, 4097, 8192, 8193, 30'000}) {
    for (const uint64_t sparsity : {1, 3, 10'000}) CheckNonzero(size, sparsity);
  }
  CheckNonzero(9000, 2, 3);
  // So long that a block takes more than a step.
  CheckNonzero(400'000, 50);
}

}  // namespace
}  // namespace tensord::test
