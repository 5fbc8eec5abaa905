// Operators, indices and elements, against values worked out by hand.
#include <cmath>
#include <complex>
#include <limits>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using enum DType;

class OpsTest : public SessionTest {
 protected:
  // The local type, the daemon's type (which the download must fit) and the values.
  static void Expect(const char* what, const Tensor& tensor, const TensorType& type,
                     const std::vector<double>& expected) {
    SCOPED_TRACE(what);
    EXPECT_EQ(tensor.type(), type);
    const Array array = tensor.Download();
    std::vector<double> values(array.size());
    for (int64_t i = 0; i < array.size(); ++i) values[i] = array.At(i).As<double>();
    EXPECT_THAT(values, testing::Pointwise(testing::DoubleNear(2e-6), expected));
  }

  Tensor m = session.Upload(Floats{1, 2, 3, 4, 5, 6}, {2, 3});
  Tensor v = session.Upload(Floats{1, -2, 4});
  Tensor n = session.Upload(std::vector<int32_t>{7, -7, 12});
};

TEST_F(OpsTest, Operators) {
  const TensorType i3 = {kInt32, {3}};
  const TensorType b3 = {kBool, {3}};
  Expect("+ - *", 1 + n * 2 - n, i3, {8, -6, 13});
  Expect("a number on the left", 10 - n, i3, {3, 17, -2});
  Expect("/", 2.0 / v, {kFloat32, {3}}, {2, -1, 0.5});
  Expect("% and -", -n % 5, i3, {3, 2, 3});
  Expect("& | ^ ~", ((n & 6) | 1) ^ ~n, i3, {-1, 7, -10});
  Expect("<< >> +", ((1 << (n & 3)) + (+n << 2)) >> 1, i3, {18, -13, 24});
  Expect("==", 1 == v, b3, {1, 0, 0});
  Expect("!=", v != 1, b3, {0, 1, 1});
  Expect("<", 1 < v, b3, {0, 0, 1});
  Expect("<=", v <= 1, b3, {1, 1, 0});
  Expect(">", v > 1, b3, {0, 0, 1});
  Expect(">=", 1 >= v, b3, {1, 1, 0});
  Tensor x = n;
  ((((((x += 3) -= 1) *= 2) %= 16) |= 1) &= 14) ^= 1;
  Expect("compound", x, i3, {3, 7, 13});
  Expect("compound shifts", (x <<= 3) >>= 3, i3, {3, 7, 13});
  Expect("/=", x /= 2, {kFloat64, {3}}, {1.5, 3.5, 6.5});
  Expect("the original", n, i3, {7, -7, 12});
}

TEST_F(OpsTest, IndicesFollowPython) {
  constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  const Tensor x = Arange(session, 0, 6);
  const auto at = [&](Range range) { return x.At({range}).ToVector<int64_t>(); };
  EXPECT_EQ(at({1, 5, 2}), (Ints{1, 3}));
  EXPECT_EQ(at({-2}), (Ints{4, 5}));
  EXPECT_EQ(at({.step = -2}), (Ints{5, 3, 1}));
  EXPECT_EQ(at({4, 1, -1}), (Ints{4, 3, 2}));
  EXPECT_EQ(at({kMin, kMax, 5}), (Ints{0, 5}));
  EXPECT_EQ(at({kMax, kMin, kMin}), (Ints{5}));
  EXPECT_EQ(at({3, 3}), Ints{});
  EXPECT_EQ(at({9, 20}), Ints{});
  Expect("row", m.At({-1}), {kFloat32, {3}}, {4, 5, 6});
  Expect("column", m.At({Range{}, 1}), {kFloat32, {2}}, {2, 5});
  Expect("element", m.At({1, 0}), {}, {4});
  EXPECT_ERROR(m.At({2}), ErrorKind::kIndex, "index 2");
  EXPECT_ERROR(m.At({0, 0, 0}), ErrorKind::kIndex, "too many");
  EXPECT_ERROR(m.At({Range{.step = 0}}), ErrorKind::kValue, "step");
}

TEST_F(OpsTest, AssignmentRebindsOneTensor) {
  Tensor x = m;
  x.Assign({Range{}, 1}, session.Upload(Floats{20, 50}));
  x.Assign({0, 0}, 10);
  x.AssignAt(session.Upload(Ints{-1}), 0, 1);
  Expect("written", x, m.type(), {10, 20, 0, 4, 50, 0});
  Expect("its copy", m, m.type(), {1, 2, 3, 4, 5, 6});
  x.Assign({Range{}, Range{1}}, x.At({Range{}, Range{0, -1}}));
  Expect("shifted onto itself", x, m.type(), {10, 10, 20, 4, 4, 50});
  EXPECT_ERROR(x.Assign({Range{}, 1}, v), ErrorKind::kValue, "float32[3] to a region of shape [2]");
}

TEST_F(OpsTest, SeedsRepeatAndTheirAbsenceDoesNot) {
  const auto draw = [&](std::optional<uint64_t> seed) {
    return RandomUniform(session, {16}, {.seed = seed}).ToVector<float>();
  };
  EXPECT_EQ(draw(UINT64_MAX), draw(UINT64_MAX));
  EXPECT_NE(draw(1), draw(2));
  EXPECT_NE(draw(std::nullopt), draw(std::nullopt));
}

TEST_F(OpsTest, ItemsConvertOnlyWithoutSurprise) {
  EXPECT_EQ(Sum(n).Item<int>(), 12);
  EXPECT_EQ(Sum(v).Item<double>(), 3);
  EXPECT_TRUE((Sum(v) > 0).Item<bool>());
  EXPECT_EQ(Full(session, {1}, UINT64_MAX).Item<uint64_t>(), UINT64_MAX);
  EXPECT_EQ((v > 0).ToVector<bool>(), (std::vector{true, false, true}));
  EXPECT_ERROR(Min(n).Item<uint8_t>(), ErrorKind::kOverflow, "-7");
  EXPECT_ERROR(Sum(v).Item<int>(), ErrorKind::kType, "cast it");
  EXPECT_ERROR(v.Item<float>(), ErrorKind::kValue, "float32[3] is not one number");
  EXPECT_ERROR(v.ToVector<double>(), ErrorKind::kType, "float32[3] as float64");
}

TEST_F(OpsTest, ComplexNumbersAreElementsAndLiterals) {
  using namespace std::complex_literals;
  using Complexes = std::vector<std::complex<float>>;
  const Tensor z = session.Upload(Complexes{{1, 2}, {0.1F, -INFINITY}});
  EXPECT_EQ(z.type(), (TensorType{kComplex64, {2}}));
  EXPECT_EQ(ToString(z.Download()), "[1+2j, 0.1-infj]");
  EXPECT_EQ((v * 2i).ToVector<std::complex<float>>(), (Complexes{{0, 2}, {0, -4}, {0, 8}}));
  EXPECT_EQ(Sum(n + 0.1i).dtype(), kComplex128);
  EXPECT_EQ(Full(session, {}, 0.1 - 1i, {.dtype = kComplex128}).Item<std::complex<double>>(),
            0.1 - 1i);
  EXPECT_EQ(Sum(n).Item<std::complex<double>>(), 12.0);
  EXPECT_ERROR(z.At({0}).Item<double>(), ErrorKind::kType, "1+2j as float64");
  EXPECT_ERROR(z < 1, ErrorKind::kType, "complex64");
  EXPECT_ERROR(Astype(z, kFloat32), ErrorKind::kType, "complex64");
  EXPECT_EQ(ZerosLike(z, {.dtype = kFloat32}).ToVector<float>(), (Floats{0, 0}));
}

TEST_F(OpsTest, ChoicesAndOptionalOperandsAreCheckedAtTheCall) {
  EXPECT_EQ(Call("searchsorted", {Abs(v), 2}, {{"side", "right"}})[0].Item<int>(), 2);
  EXPECT_ERROR(Searchsorted(v, 1, {.side = "up"}), ErrorKind::kValue,
               R"(left, right, but got "up")");
  EXPECT_ERROR(Searchsorted(v, 1, {.sorter = v}), ErrorKind::kType, "sorter must be integer");
  EXPECT_ERROR(Call("searchsorted", {v}), ErrorKind::kType, "takes 2 or 3 operands");
  EXPECT_ERROR(Call("sum", {v}, {{"axis", "\xff"}}), ErrorKind::kType, "list of integers");
}

TEST_F(OpsTest, TheCountOfResultsMayFollowTheOperands) {
  EXPECT_EQ(Unstack(m, {.axis = 1}).size(), 3);
  EXPECT_TRUE(Unstack(Zeros(session, {0})).empty());
  EXPECT_EQ(Sum(v).Item<float>(), 3);
}

TEST_F(OpsTest, ASingularMatrixFailsItsWait) {
  const Tensor inverse = Inv(Ones(session, {2, 2}));
  EXPECT_ERROR(inverse.Eval(), ErrorKind::kLinalg, "singular");
}

TEST_F(OpsTest, HalfFloatsTravelAsBytes) {
  const std::vector<uint16_t> bits = {0x3c00, 0xc100, 0x0001};
  const auto bytes = std::as_bytes(std::span(bits));
  const Tensor half = session.UploadBytes({kFloat16, {3}}, bytes);
  EXPECT_EQ(Astype(half, kFloat32).ToVector<float>(), (Floats{1, -2.5, 0x1p-24}));
  EXPECT_EQ(half.At({2}).Item<double>(), 0x1p-24);
  EXPECT_EQ((half / 0).At({1}).Item<double>(), -INFINITY);
  Expect("bfloat16", session.UploadBytes({kBFloat16, {3}}, bytes), {kBFloat16, {3}},
         {0x1p-7, -8, 0});
  std::vector<uint16_t> back(3);
  (-half).DownloadBytes(std::as_writable_bytes(std::span(back)));
  EXPECT_EQ(back, (std::vector<uint16_t>{0xbc00, 0x4100, 0x8001}));
}

}  // namespace
}  // namespace tensord::test
