#include "kernels/cpu/loops/loops.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "kernels/cpu/loops/attention.h"
#include "kernels/cpu/loops/windows.h"
#include "tests/server/targets.h"

namespace tensord::kernels::cpu {
namespace {

using ir::DType;
using ir::ReduceOp;
using ir::ScalarOp;

template <typename T>
constexpr DType kFloatType = std::same_as<T, float> ? DType::kFloat32 : DType::kFloat64;

using Loops = OnEachTarget;

INSTANTIATE_TEST_SUITE_P(EachTarget, Loops, testing::ValuesIn(Targets()), TargetName);

template <typename Out, typename In>
std::vector<Out> Apply(Loop loop, std::vector<In> a, std::vector<In> b = {}) {
  std::vector<Out> out(a.size());
  void* const in[] = {a.data(), b.data()};
  loop(out.data(), in, std::ssize(a));
  return out;
}

template <typename T>
std::vector<T> Specials() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T x : {T{0}, T{0.5}, T{1}, T{2.5}, T{103.5F}, Limits::denorm_min(), Limits::min(),
                    Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

// Special values, numbers of every size, and many of ordinary size. The count leaves a tail.
template <typename T>
std::vector<T> Samples(uint64_t seed) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> samples = Specials<T>();
  // Around where functions overflow, or have a pole or the end of their domain.
  for (const T edge :
       {T{1}, std::log(Limits::max()), std::sqrt(Limits::max()), Limits::max() / 2}) {
    for (int step = 1; step < 2 * Limits::digits; ++step) {
      const T gap = std::exp2(static_cast<T>(-step) / 2);
      for (const T x : {edge * (1 - gap), edge * (1 + gap)}) samples.insert(samples.end(), {x, -x});
    }
  }
  std::mt19937_64 random(seed);
  std::normal_distribution<T> ordinary(0, 6);
  while (samples.size() < 20'001) {
    samples.push_back(samples.size() % 2 == 0
                          ? ordinary(random)
                          : std::bit_cast<T>(static_cast<hwy::MakeUnsigned<T>>(random())));
  }
  std::ranges::shuffle(samples, random);
  return samples;
}

template <typename T>
bool WithinUlps(T got, long double exact, int ulps) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(got)) return std::isnan(got) == std::isnan(rounded);
  if (std::signbit(got) != std::signbit(rounded)) return false;
  const T size = std::abs(rounded);
  return got == rounded || std::abs(got - exact) <= ulps * (size - std::nextafter(size, T{-1}));
}

template <typename T>
void CheckMath() {
  using enum ScalarOp;
  const std::pair<ScalarOp, long double (*)(long double)> functions[] = {
      {kExp, expl},     {kExpm1, expm1l}, {kLog, logl},     {kLog1p, log1pl}, {kLog2, log2l},
      {kLog10, log10l}, {kSqrt, sqrtl},   {kSin, sinl},     {kCos, cosl},     {kTan, tanl},
      {kSinh, sinhl},   {kCosh, coshl},   {kTanh, tanhl},   {kAsin, asinl},   {kAcos, acosl},
      {kAtan, atanl},   {kAsinh, asinhl}, {kAcosh, acoshl}, {kAtanh, atanhl}};
  std::vector<T> x = Samples<T>(1);
  for (const auto& [op, reference] : functions) {
    const std::vector<T> y = Apply<T>(FindMath(op, kFloatType<T>), x);
    const auto wrong = std::ranges::mismatch(
        x, y, [f = reference](T a, T got) { return WithinUlps(got, f(a), 4); });
    EXPECT_TRUE(wrong.in1 == x.end())
        << "op " << static_cast<int>(op) << "(" << *wrong.in1 << ") = " << *wrong.in2;
  }

  std::vector<T> second = Samples<T>(2);
  for (const T a : Specials<T>()) {
    for (const T b : Specials<T>()) {
      x.push_back(a);
      second.push_back(b);
    }
  }
  const std::pair<ScalarOp, long double (*)(long double, long double)> binary[] = {
      {kPower, powl}, {kAtan2, atan2l}, {kHypot, hypotl}};
  for (const auto& [op, reference] : binary) {
    const std::vector<T> y = Apply<T>(FindMath(op, kFloatType<T>), x, second);
    for (size_t i = 0; i < x.size(); ++i) {
      EXPECT_TRUE(WithinUlps(y[i], reference(x[i], second[i]), 4))
          << "op " << static_cast<int>(op) << "(" << x[i] << ", " << second[i] << ") = " << y[i];
    }
  }

  const std::pair<ScalarOp, long double (*)(long double)> roundings[] = {
      {kFloor, floorl}, {kCeil, ceill}, {kTrunc, truncl}, {kRound, rintl}};
  for (const auto& [op, reference] : roundings) {
    const std::vector<T> y = Apply<T>(FindArithmetic(op, kFloatType<T>), x);
    for (size_t i = 0; i < x.size(); ++i) ASSERT_TRUE(WithinUlps(y[i], reference(x[i]), 0)) << x[i];
  }
}

TEST_P(Loops, Float32MathIsWithinFourUlps) { CheckMath<float>(); }
TEST_P(Loops, Float64MathIsWithinFourUlps) { CheckMath<double>(); }

// Each finite value survives a round trip, and each midpoint between two is where rounding turns.
void CheckRounding(DType half, uint16_t infinity) {
  std::vector<uint16_t> all(infinity);
  std::iota(all.begin(), all.end(), 0);
  const auto values = Apply<double>(FindCast(half, DType::kFloat64), all);
  std::vector<double> probes;
  std::vector<uint16_t> expected;
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    const double gap =
        bits + 1 < infinity ? values[bits + 1] - values[bits] : values[bits] - values[bits - 1];
    ASSERT_GT(gap, 0);
    const double middle = values[bits] + gap / 2;
    probes.insert(probes.end(), {values[bits], std::nextafter(middle, 0), middle,
                                 std::nextafter(middle, 2 * middle), -values[bits]});
    for (const int result : {+bits, +bits, bits + bits % 2, bits + 1, bits | 0x8000}) {
      expected.push_back(result);
    }
  }
  EXPECT_TRUE(Apply<uint16_t>(FindCast(DType::kFloat64, half), probes) == expected);
}

TEST_P(Loops, HalvesRoundOnceToNearestEven) {
  CheckRounding(DType::kFloat16, 0x7c00);
  CheckRounding(DType::kBFloat16, 0x7f80);
  const std::vector<uint16_t> known = {0x0001, 0x3c00, 0x7bff};
  EXPECT_EQ(Apply<float>(FindCast(DType::kFloat16, DType::kFloat32), known),
            (std::vector<float>{0x1p-24F, 1, 65504}));
}

TEST_P(Loops, FloatsSaturateToIntegers) {
  const std::vector<float> x = Samples<float>(3);
  const auto y = Apply<int32_t>(FindCast(DType::kFloat32, DType::kInt32), x);
  for (size_t i = 0; i < x.size(); ++i) {
    const double expected = std::isnan(x[i]) ? 0 : std::clamp<double>(x[i], INT32_MIN, INT32_MAX);
    ASSERT_EQ(y[i], std::trunc(expected)) << x[i];
  }
}

template <typename Out, typename T>
Out Fold(ReduceOp op, const std::vector<T>& x) {
  const Reducer reducer = FindReducer(op, kFloatType<T>);
  uint64_t state[2];
  const Partials partials = {&state[0], &state[1]};
  Out result;
  reducer.start(partials, 1);
  reducer.fold(partials, x.data(), 1, std::ssize(x), 0);
  reducer.finish(&result, partials, 1);
  return result;
}

template <typename T>
void CheckReductions() {
  std::mt19937 random(4);
  for (int length = 1; length < 200; ++length) {
    std::vector<T> x(length);
    for (T& element : x) element = static_cast<T>(random() % 64) / 8 - 4;
    EXPECT_EQ(Fold<T>(ReduceOp::kSum, x), std::accumulate(x.begin(), x.end(), T{0}));
    EXPECT_EQ(Fold<T>(ReduceOp::kMin, x), std::ranges::min(x));
    EXPECT_EQ(Fold<int64_t>(ReduceOp::kArgMax, x), std::ranges::max_element(x) - x.begin());
    const auto where = static_cast<int64_t>(random() % length);
    x[where] = x.back() = std::numeric_limits<T>::quiet_NaN();
    EXPECT_TRUE(std::isnan(Fold<T>(ReduceOp::kMax, x)));
    EXPECT_EQ(Fold<int64_t>(ReduceOp::kArgMin, x), where);
  }
  // A plain sum in this type would lose every 1.
  std::vector<T> lopsided(1001, 1);
  lopsided.front() = 4 / std::numeric_limits<T>::epsilon();
  lopsided.back() = -lopsided.front();
  EXPECT_EQ(Fold<T>(ReduceOp::kSum, lopsided), 999);
}

TEST_P(Loops, ReductionsAreRightAtEveryLength) {
  CheckReductions<float>();
  CheckReductions<double>();
}

// Every count of columns leaves another remainder, and the gap between them holds NaN.
TEST_P(Loops, ColumnsAreReducedWhereTheyLie) {
  constexpr int64_t kRows = 37;
  constexpr int64_t kPitch = 40;
  std::mt19937 random(7);
  for (int64_t columns = 1; columns < 14; ++columns) {
    std::vector<float> x(columns * kPitch, std::numeric_limits<float>::quiet_NaN());
    std::vector<float> sums(kRows);
    std::vector<int64_t> firsts(kRows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < kRows; ++row) {
        const float element = x[column * kPitch + row] = static_cast<float>(random() % 5);
        sums[row] += element;
        if (element > x[firsts[row] * kPitch + row]) firsts[row] = column;
      }
    }
    const auto absorb = [&]<typename Out>(ReduceOp op, Out /*zero*/) {
      const Reducer reducer = FindReducer(op, DType::kFloat32);
      uint64_t state[2][kRows];
      std::vector<Out> results(kRows);
      reducer.start({state[0], state[1]}, kRows);
      reducer.absorb({state[0], state[1]}, x.data(), kPitch, kRows, columns, 0);
      reducer.finish(results.data(), {state[0], state[1]}, kRows);
      return results;
    };
    EXPECT_EQ(absorb(ReduceOp::kSum, float{}), sums);
    EXPECT_EQ(absorb(ReduceOp::kArgMax, int64_t{}), firsts);
  }
}

template <typename T>
void CheckTransposes() {
  const CopyLoop copy = FindCopy(sizeof(T));
  for (const auto& [rows, columns] : {std::pair(16, 32), {35, 19}, {3, 50}}) {
    std::vector<T> x(rows * columns);
    std::iota(x.begin(), x.end(), 0);
    std::vector<T> expected(x.size());
    for (int i = 0; i < rows * columns; ++i) expected[i % columns * rows + i / columns] = x[i];
    std::vector<T> loaded(x.size());
    std::vector<T> stored(x.size());
    copy({loaded.data(), rows, 1}, {x.data(), 1, columns}, columns, rows);
    copy({stored.data(), 1, rows}, {x.data(), columns, 1}, rows, columns);
    EXPECT_TRUE(loaded == expected && stored == expected) << rows << " by " << columns;
  }
}

TEST_P(Loops, CopiesTransposeEveryWidth) {
  CheckTransposes<uint8_t>();
  CheckTransposes<uint16_t>();
  CheckTransposes<uint32_t>();
  CheckTransposes<uint64_t>();
}

TEST_P(Loops, IntegersDivideExactlyOnEitherSideOfADoublesReach) {
  for (int bits = 49; bits < 56; ++bits) {
    std::vector<int64_t> a;
    std::vector<int64_t> b;
    const int64_t large = (int64_t{1} << bits) - 1;
    for (const int64_t divisor : std::vector<int64_t>{1, -1, 3, -7, 1 << 26, large, 1 - large}) {
      for (const int64_t dividend : {large, -large, large - 1, large / divisor * divisor - 1}) {
        a.push_back(dividend);
        b.push_back(divisor);
      }
    }
    const auto quotients =
        Apply<int64_t>(FindArithmetic(ScalarOp::kFloorDivide, DType::kInt64), a, b);
    const auto rests = Apply<int64_t>(FindArithmetic(ScalarOp::kRemainder, DType::kInt64), a, b);
    for (size_t i = 0; i < a.size(); ++i) {
      const int64_t rest = (a[i] % b[i] + b[i]) % b[i];
      EXPECT_EQ(std::pair(quotients[i], rests[i]), std::pair((a[i] - rest) / b[i], rest));
    }
  }
}

TEST_P(Loops, ShiftsPastTheWidthLeaveOnlyTheSign) {
  std::vector<int8_t> counts(256);
  std::iota(counts.begin(), counts.end(), INT8_MIN);
  const std::vector<int8_t> x(counts.size(), -77);
  const auto shift = [&](ScalarOp op, DType dtype) {
    return Apply<int8_t>(FindArithmetic(op, dtype), x, counts);
  };
  const auto left = shift(ScalarOp::kShiftLeft, DType::kInt8);
  const auto right = shift(ScalarOp::kShiftRight, DType::kInt8);
  const auto logical = shift(ScalarOp::kShiftRight, DType::kUInt8);
  for (size_t i = 0; i < x.size(); ++i) {
    const int count = counts[i] < 0 || counts[i] > 8 ? 8 : counts[i];
    EXPECT_EQ(left[i], static_cast<int8_t>(-77 << count));
    EXPECT_EQ(right[i], -77 >> count);
    EXPECT_EQ(logical[i], static_cast<int8_t>((256 - 77) >> count));
  }
}

template <typename Key>
void CheckSortLoops() {
  const SortLoops loops = FindSortLoops(sizeof(Key));
  std::mt19937_64 random(5);
  for (const int64_t columns : {1, 2, 3, 7, 16, 33, 100, 129, int{kShortRow}}) {
    constexpr int64_t kRows = 19;
    std::vector<Key> keys(kRows * columns);
    for (Key& key : keys) key = random();
    std::vector<Key> out(keys.size());
    const Key pivot = keys[0];
    const auto is_low = [&](Key key) { return key <= pivot; };
    EXPECT_EQ(loops.partition(out.data(), keys.data(), std::ssize(keys), pivot),
              std::ranges::count_if(keys, is_low));
    EXPECT_TRUE(std::ranges::is_partitioned(out, is_low));
    EXPECT_TRUE(std::multiset(out.begin(), out.end()) == std::multiset(keys.begin(), keys.end()));

    loops.sort_short_rows(out.data(), keys.data(), kRows, columns);
    for (auto row = keys.begin(); row != keys.end(); row += columns) std::sort(row, row + columns);
    EXPECT_TRUE(out == keys) << columns;
  }
}

TEST_P(Loops, KeysArePartitionedAndShortRowsSorted) {
  CheckSortLoops<uint32_t>();
  CheckSortLoops<uint64_t>();
}

TEST_P(Loops, MasksAreListedAtEveryDensity) {
  std::mt19937 random(6);
  for (const unsigned one_in : {1, 2, 16, 100}) {
    std::vector<uint8_t> mask(1001);
    std::vector<int64_t> expected;
    for (int64_t i = 0; i < std::ssize(mask); ++i) {
      mask[i] = random() % one_in == 0 ? 1 : 0;
      if (mask[i] != 0) expected.push_back(7 + i);
    }
    std::vector<int64_t> listed(mask.size());
    listed.resize(ListTrue(listed.data(), mask.data(), std::ssize(mask), 7));
    EXPECT_EQ(listed, expected);
    EXPECT_EQ(CountTrue(mask.data(), std::ssize(mask)), std::ssize(expected));
  }
}

// The sizes reach every shape of patch, and whole numbers add up exactly.
TEST_P(Loops, AttentionMultipliesAndFadesEveryLane) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kDepth = 5;
  constexpr int64_t kLanes = 112;
  const auto loops = AttentionLoops<float>::Find();
  std::vector<float> left(kDepth * kRows);
  std::vector<float> right(kDepth * kLanes);
  std::mt19937 random(1);
  for (auto* x : {&left, &right}) std::ranges::generate(*x, [&] { return random() % 9; });
  std::vector<float> tile((kRows + 1) * kLanes, 3);
  loops.multiply(
      {kRows, kDepth, kLanes, left.data(), 1, kRows, right.data(), kLanes, 2, tile.data()});

  std::vector<float> peaks(kLanes, 400);
  std::vector<float> totals(kLanes, 1);
  std::vector<float> sums(kLanes, 7);
  loops.lower(tile.data(), kRows, kLanes, peaks.data());
  loops.fade(tile.data(), kRows, kLanes, totals.data(), sums.data(), 1);
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    float peak = 400;
    float total = 400;
    for (int64_t row = 0; row < kRows; ++row) {
      float score = 3;
      for (int64_t k = 0; k < kDepth; ++k)
        score += 2 * left[k * kRows + row] * right[k * kLanes + lane];
      peak = std::max(peak, score);
      total += score;
    }
    ASSERT_EQ(peaks[lane], peak);
    ASSERT_EQ(totals[lane], total - (kRows + 1) * peak);
    ASSERT_EQ(sums[lane], 7 * (400 - peak));
  }
}

template <typename T>
void CheckWindowLoop(WindowLoop loop, bool lanewise) {
  constexpr int64_t kWidest = 64;
  constexpr int64_t kRows = 11;
  constexpr int64_t kDepth = 3;
  alignas(64) T patch[(kRows + 2 * kDepth) * kWidest];
  alignas(64) T panel[kDepth * kWidest];
  alignas(64) T sums[(kRows + kSpareRows) * kWidest];
  std::iota(std::begin(patch), std::end(patch), -50);
  std::iota(std::begin(panel), std::end(panel), -7);
  const int64_t unit = lanewise ? loop.width : 1;
  std::vector<int64_t> rows(kRows);
  for (int64_t i = 0; i < kRows; ++i) rows[i] = (kRows - 1 - i) * unit;
  const std::vector<int64_t> steps = {4 * unit, 0, unit};
  for (const bool adds : {false, true}) loop.multiply({patch, rows, steps, panel, sums, adds});
  for (int64_t i = 0; i < kRows * loop.width; ++i) {
    const int64_t column = i % loop.width;
    T sum = 0;
    for (int64_t d = 0; d < kDepth; ++d) {
      sum += patch[rows[i / loop.width] + steps[d] + (lanewise ? column : 0)] *
             panel[d * loop.width + column];
    }
    ASSERT_EQ(sums[i], 2 * sum) << i << " of width " << loop.width;
  }
}

TEST_P(Loops, WindowsMultiplyInEveryWidth) {
  for (int64_t columns = 1; columns <= 64; columns *= 2) {
    CheckWindowLoop<float>(FindWindowLoop(DType::kFloat32, columns), false);
    CheckWindowLoop<double>(FindWindowLoop(DType::kFloat64, columns), false);
  }
  CheckWindowLoop<float>(FindLanewiseLoop(DType::kFloat32), true);
  CheckWindowLoop<double>(FindLanewiseLoop(DType::kFloat64), true);
}

TEST_P(Loops, RowsCopyAtEverySize) {
  constexpr int64_t kPitch = 80;
  std::vector<uint32_t> from(kPitch * kPitch);
  std::iota(from.begin(), from.end(), 1);
  for (const auto& [row_stride, stride] : {std::pair{kPitch, 1L}, {kPitch, 2}, {1, kPitch}}) {
    for (const int64_t rows : {1, 5, 9, 35}) {
      for (const int64_t columns : {1, 3, 7, 14, 16, 37}) {
        std::vector<uint32_t> to(from.size());
        std::vector<uint32_t> expected(from.size());
        FindRowsCopy(4)({to.data(), kPitch, 1}, {from.data(), row_stride, stride}, rows, columns);
        FindCopy(4)({expected.data(), kPitch, 1}, {from.data(), row_stride, stride}, rows, columns);
        ASSERT_EQ(to, expected);
      }
    }
  }
}

TEST_P(Loops, StreamingCopiesStayInBoundsAtEveryAlignment) {
  std::vector<uint8_t> from(300);
  std::iota(from.begin(), from.end(), 1);
  for (int start = 0; start < 64; ++start) {
    for (const int count : {0, 1, 63, 64, 200}) {
      std::vector<uint8_t> to(300);
      std::vector<uint8_t> expected(300);
      StreamCopy(&to[start], from.data(), count);
      FinishStreaming();
      std::copy_n(from.begin(), count, &expected[start]);
      ASSERT_EQ(to, expected);
    }
  }
}

}  // namespace
}  // namespace tensord::kernels::cpu
