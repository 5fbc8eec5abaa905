// A GPU back end against the CPU's, on geometries that reach each variant and both sides of the
// boundaries between them. They are chosen for CUDA on four multiprocessors.
#include <vector>

#include "tests/kernels/differential.h"
#include "tests/kernels/jobs.h"

namespace tensord::test {
namespace {

using enum ir::DType;
using enum ir::ReduceOp;
using ir::Shape;
using ir::Skeleton;

TEST_F(DifferentialTest, MapsHaveTailsAndAnyAlignment) {
  for (const ir::DType dtype : {kInt8, kFloat16, kFloat32, kFloat64}) {
    Check(Scale(dtype, {}, {}));
    for (const int64_t size : {2, 15, 16, 17, 2047, 2048, 2049, 8200}) {
      for (const int64_t lead : {0, 1, 2}) {
        Job job = Scale(dtype, {size}, Lead({{1}}, lead));
        job.output.lead = lead / 2;
        Check(job);
      }
      Job in_place = Scale(dtype, {size}, {{1}});
      in_place.overwrites = 0;
      Check(in_place);
    }
  }
}

TEST_F(DifferentialTest, MapsBroadcastReverseAndTranspose) {
  for (const Shape& shape : {Shape{70, 3}, {33, 64}, {5, 301}, {300, 12}}) {
    Check(Add(kFloat32, shape, Dense(shape), {{0, 1}}));
    Check(Add(kInt8, shape, Lead(Dense(shape), 3), {{1, 0}}));
    Check(Add(kBFloat16, shape, ColumnMajor(shape), {{-shape[1], -1}}));
  }
  const Shape shape = {5, 3, 7, 20};
  Check(Add(kInt16, shape, ColumnMajor(shape), {{0, 100, 0, 1}}));
  Job spread = Add(kInt16, shape, Dense(shape), Dense(shape));
  spread.output = {{2, -10, 30, 210}};
  Check(spread);
}

TEST_F(DifferentialTest, EveryFloatOpAgrees) {
  Check(EveryFloatOp(kFloat32, 100));
  Check(EveryFloatOp(kFloat64, 100));
}

TEST_F(DifferentialTest, ShiftsTakeAnyCount) {
  for (const ir::DType dtype : {kInt8, kUInt64}) {
    Job job(Skeleton::kMap, {3000});
    const int x = job.Load(dtype, Between({{1}}, -100, 100, 0.1));
    const int count = job.Load(dtype, Between({{1}}, -2, 66, 0.05));
    job.Apply(ir::ScalarOp::kXor, {job.Apply(ir::ScalarOp::kShiftLeft, {x, count}),
                                   job.Apply(ir::ScalarOp::kShiftRight, {x, count})});
    Check(job);
  }
}

TEST_F(DifferentialTest, BitcastsKeepEveryBit) {
  // From a float16 that is a signalling NaN, by way of each size.
  Job job(Skeleton::kMap, {2});
  int x = job.Load(kFloat16, {.strides = {1}, .data = BytesOf<uint16_t>({0x7c01, 0x8000})});
  x = job.Bitcast(job.Bitcast(job.Bitcast(x, kUInt16), kBFloat16), kInt16);
  x = job.Bitcast(job.Bitcast(job.Cast(x, kInt32), kFloat32), kUInt32);
  job.Bitcast(job.Bitcast(job.Cast(x, kUInt64), kFloat64), kInt64);
  Check(job, BytesOf<int64_t>({0x7c01, 0xffff'8000}));
}

TEST_F(DifferentialTest, ComplexNumbersPassThroughEverySkeleton) {
  const Shape shape = {33, 70};
  Check(ComplexProduct(kComplex64, shape, Lead(Dense(shape), 1), {{1, 0}}));
  Check(ComplexProduct(kComplex128, shape, Lead(Dense(shape), 1), ColumnMajor(shape)));
  Check(Put(kComplex128, 20, 37, 6, Indices({1, 0}, 20)));
  Check(ComplexRow(kComplex128, 5, 700));

  Job sum(Skeleton::kReduce, shape, 1);
  const int index = sum.Check(sum.Load(kInt64, Indices({70, 1}, 9)), 9);
  const int z =
      sum.Gather(kComplex128, {.strides = {0, 0}, .index_stride = 1, .index_side = 9}, index);
  const int total = sum.Reduce(kSum, sum.Apply(ir::ScalarOp::kImag, {z}));
  sum.Apply(ir::ScalarOp::kComplex, {total, sum.Scalar(kFloat64, 2, true)});
  Check(sum);
}

TEST_F(DifferentialTest, GathersReportOnlyRealOffenders) {
  for (const int64_t width : {3, 16, 100}) {
    for (const int64_t side : {20, 21}) {
      Check(Take(kFloat32, 20, 37, width, Indices({1, 0}, side)));
      Check(Take(kFloat32, 20, 37, width, Indices({width, 1}, side)));
    }
  }
  // A lane past the end computes the index -30.
  Job job(Skeleton::kMap, {5});
  const int index = job.Apply(ir::ScalarOp::kSubtract,
                              {job.Load(kInt64, Between({{1}}, 30, 39)), job.Scalar(kInt64, 30)});
  job.Gather(kInt8, {.strides = {0}, .index_stride = 1, .index_side = 10}, job.Check(index, 10));
  Check(job);
}

TEST_F(DifferentialTest, TheLastOfEqualIndicesWins) {
  for (const int64_t side : {1, 7, 5000}) {
    for (const int64_t count : {1, 2, 700}) {
      Check(Put(kFloat32, side, count, 1, Indices({1, 0}, side)));
      Check(Put(kFloat32, side, count, 24, Indices({1, 0}, side)));
      Check(Put(kUInt8, side, count, 5, Indices({5, 1}, side)));
    }
    Check(Put(kFloat32, side, 9, 24, Indices({0, 0}, side + 1)));
  }
}

TEST_F(DifferentialTest, RowsAndColumnsOfAnyLengthReduce) {
  for (const Shape& shape : {Shape{1, 1},
                             {5, 0},
                             {1000, 3},
                             {9, 128},
                             {9, 129},
                             {300, 700},
                             {3, 5000},
                             {1, 28'672},
                             {1, 28'673},
                             {2, 150'001}}) {
    for (const View& view : {Dense(shape), Lead(Dense(shape), 1), ColumnMajor(shape)}) {
      Check(Reduction(kSum, kFloat32, shape, 1, view));
      if (shape[1] == 0) continue;
      Check(Reduction(kArgMax, kFloat64, shape, 1, Between(view, 0, 2000, 1e-4)));
    }
  }
}

TEST_F(DifferentialTest, NarrowElementsReduce) {
  const Shape shape = {70, 3001};
  for (const View& view : {Dense(shape), ColumnMajor(shape)}) {
    Check(Reduction(kArgMin, kInt8, shape, 1, Between(view, -120, 120)));
    Check(Reduction(kMax, kFloat16, shape, 1, Between(view, -2000, -1, 2e-4)));
  }
}

TEST_F(DifferentialTest, RowsMultiplyUp) {
  // Odd numbers, so that the product wraps and never becomes 0.
  std::vector<int64_t> factors(60'000);
  uint64_t product = 1;
  for (size_t i = 0; i < factors.size(); ++i)
    product *= factors[i] = 2 * std::ssize(factors) - 6 * static_cast<int64_t>(i) + 1;
  Check(Reduction(kProduct, kInt64, {60'000}, 1, {.strides = {1}, .data = BytesOf(factors)}),
        BytesOf<uint64_t>({product}));
  Check(Reduction(kProduct, kFloat64, {70, 12}, 1, Between(ColumnMajor({70, 12}), -9, 9, 0.02)));
  // In float32, any two of the first three would overflow.
  const std::vector<float> extremes = {0x1p100F,  0x1p101F,  0x1p102F,
                                       0x1p-100F, 0x1p-100F, -0x1p-100F};
  Check(Reduction(kProduct, kFloat32, {6}, 1, {.strides = {1}, .data = BytesOf(extremes)}),
        BytesOf<float>({-8}));
  Check(Reduction(kProduct, kFloat32, {2, 0}, 1, {{0, 1}}), BytesOf<float>({1, 1}));
}

TEST_F(DifferentialTest, ScatteredAxesReduce) {
  const Shape shape = {6, 5, 40, 7};
  for (const View& view : {ColumnMajor(shape), View{{7, 42, 210, 1}}, View{{0, -1, 5, 0}}}) {
    Check(Reduction(kSum, kFloat64, shape, 2, view));
    Check(Reduction(kArgMin, kInt32, shape, 2, view));
  }
  Check(Reduction(kSum, kFloat32, {50}, 0, {{1}}));
}

TEST_F(DifferentialTest, RowKernelsTakeEveryLength) {
  for (const int64_t columns : {1, 3, 64, 65, 128, 129, 512, 513, 1500, 8192, 8193, 16384}) {
    const Shape shape = {columns < 1000 ? 37 : 3, columns};
    Job softmax = Softmax(kFloat32, shape[0], columns);
    softmax.overwrites = 0;
    Check(softmax);
    Check(Variance(kFloat64, shape, 1, Lead(Dense(shape), 1)));
    if (columns > 1000) Check(LayerNorm(kFloat16, shape[0], columns));
    if (columns > 1 && columns < 1000) Check(CrossEntropy(shape[0], columns));
  }
  Check(Variance(kFloat64, {4, 0}, 1, {{0, 1}}));
  Check(Variance(kFloat32, {3, 4, 9, 7}, 2, ColumnMajor({3, 4, 9, 7})));
}

TEST_F(DifferentialTest, ProgramsAtTheLimitsRun) {
  Check(Sines(50));
  Check(AtTheLimits(Skeleton::kMap, 3, 50));
  Check(AtTheLimits(Skeleton::kReduce, 3, 50));
  Check(AtTheLimits(Skeleton::kRow, 1, 8200));
}

// Integers, since floats go to cuBLASLt where they can.
TEST_F(DifferentialTest, ProductsInSquaresPiecesAndReductions) {
  for (const Shape& shape : {Shape{1, 1, 1},
                             {3, 4, 0},
                             {64, 64, 16},
                             {65, 130, 17},
                             {20, 30, 1000},
                             {1, 1, 50'000},
                             {1, 300, 1000},
                             {300, 1, 1000},
                             {2, 3, 9, 70, 5}}) {
    for (const int transposes : {0, 1, 2, 3}) {
      Check(Matmul(kInt32, shape, (transposes & 1) != 0, (transposes & 2) != 0));
    }
  }
  Check(Matmul(kInt8, {9, 70, 600}));
  // No one stride walks these batches.
  Check(Matmul(kFloat64, {2, 2, 5, 9, 700}));
  for (const Shape& shape : {Shape{2, 3, 5, 9, 33}, {2, 3, 16, 17, 4200}, {2, 3, 1, 2, 4200}}) {
    Check(Matmul(kFloat32, shape));
    Check(Matmul(kBFloat16, shape));
  }
}

TEST_F(DifferentialTest, TopKTakesAnyK) {
  for (const Shape& shape : {Shape{50, 1}, {50, 9}, {3, 1025}, {2, 2049}, {1, 10'000}}) {
    for (const int64_t k : {1, 9, 32, 33, 512, 513, 2049, 10'000}) {
      if (k > shape[1]) continue;
      Check(TopK(kFloat32, shape, Between(Dense(shape), -500, 500, 0.002), k));
      Check(TopK(kInt64, shape, Between(ColumnMajor(shape), -3, 3, 0.1), k));
    }
  }
  Check(TopK(kFloat32, {150'000}, Between({{-1}}, 0, 100'000), 32));
  Check(TopK(kFloat32, {150'000}, Between({{1}}, 0, 100'000), 100));
  Check(TopK(kUInt8, {4, 3, 100}, Between(ColumnMajor({4, 3, 100}), 0, 1), 70));
}

TEST_F(DifferentialTest, OffsetsPastThirtyTwoBits) {
  const Shape shape = {2, 3, 3001};
  const View far = {{kFar, 3001, 1}};
  Check(Noise({5, 7, 11}, {3 * kFar, -kFar / 3, 1}));
  Job spread = Scale(kInt8, shape, Dense(shape));
  spread.output = far;
  Check(spread);
  Check(Reduction(kArgMax, kInt8, shape, 3, Between(far, -120, 120)));
  Check(Reduction(kSum, kInt8, {2, 8, 3001}, 1, {{kFar, 1, 8}}));
  Check(TopK(kInt8, shape, far, 5));
  Check(TopK(kInt8, shape, far, 600));

  Job row(Skeleton::kRow, shape, 1);
  row.output = Dense(shape);
  const int x = row.Load(kInt8, far);
  row.Apply(ir::ScalarOp::kSubtract, {x, row.Expand(row.Reduce(kMax, x))});
  Check(row);

  Job put(Skeleton::kScatter, {2, 300});
  put.output = {.strides = {kFar, 0}, .index_stride = 1, .index_side = 100};
  const int value = put.Load(kInt8, Dense(put.shape));
  put.Scatter(value, put.Check(put.Load(kInt64, Indices({300, 1}, 100)), 100));
  Check(put);

  Job product = Matmul(kInt8, {2, 9, 70, 30});
  product.operands[0].strides[0] = kFar;
  Check(product);
}

}  // namespace
}  // namespace tensord::test
