// Tensors with a side that depends on data.
#include <future>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

class UnknownSidesTest : public SessionTest {
 protected:
  Tensor x = session.Upload(Floats{1, -2, 3, -4, 5, 6}, {3, 2});
  // Rows 0 and 2.
  Tensor rows = MaskedSelect(x, x.At({Range{}, 0}) != 3);
  const Floats selected = {1, -2, 5, 6};
};

TEST_F(UnknownSidesTest, LaterOpsJoinTheBatch) {
  const Tensor squares = Sort(Reshape(rows * rows, {-1}));
  const Tensor gram = Matmul(Transpose(rows), rows);
  EXPECT_EQ(ToString(rows.known_type()), "float32[?,2]");
  EXPECT_EQ(ToString(squares.known_type()), "float32[?]");
  EXPECT_EQ(rows.rank(), 2);
  EXPECT_EQ(gram.shape(), (Shape{2, 2}));
  EXPECT_EQ(squares.ToVector<float>(), (Floats{1, 4, 25, 36}));
  EXPECT_EQ(squares.shape(), Shape{4});
  EXPECT_EQ(Stat("round_trips"), 1);
}

TEST_F(UnknownSidesTest, AskingTheShapeWaitsOnceForAllCopies) {
  const Tensor copy = rows;
  EXPECT_EQ(rows.shape(), (Shape{2, 2}));
  EXPECT_EQ(copy.size(), 4);
  EXPECT_EQ((copy + 1).shape(), (Shape{2, 2}));
  EXPECT_EQ(Stat("round_trips"), 1);
  EXPECT_EQ(Stat("bytes_downloaded"), 0);
}

TEST_F(UnknownSidesTest, WhatNeedsTheSidesWaitsForThem) {
  EXPECT_EQ(Flip(UniqueValues(Abs(rows) > 2)).ToVector<bool>(), (std::vector{true, false}));
  EXPECT_EQ((rows + 0).At({-1}).ToVector<float>(), (Floats{5, 6}));
  Floats values(4);
  (rows + 0).DownloadTo<float>(values);
  EXPECT_EQ(values, selected);
  EXPECT_EQ(MaskedSelect(x, x > 5).Item<float>(), 6);
  EXPECT_ERROR(MaskedSelect(x, x > 9).Item<float>(), ErrorKind::kValue, "float32[0]");
}

TEST_F(UnknownSidesTest, AMistakeIsThrownAsSoonAsItIsCertain) {
  EXPECT_ERROR(rows + Ones(session, {3}), ErrorKind::kValue, "[?,2] with [3]");
  EXPECT_ERROR(Gather(rows, {Zeros(session, Shape(32, 1), {.dtype = DType::kInt8})}, {.axis = 1}),
               ErrorKind::kValue, "33 axes");
  const Tensor wrong = rows + x;
  EXPECT_ERROR(wrong.Eval(), ErrorKind::kValue, "[2,2] with [3,2]");
  const Tensor failed = UniqueValues(Take(x, 7));
  EXPECT_ERROR(failed.shape(), ErrorKind::kIndex, "take");
  EXPECT_EQ(rows.ToVector<float>(), selected);
}

TEST_F(UnknownSidesTest, AMaskedWriteNeedsNoWait) {
  const Tensor negative = x < 0;
  x.AssignWhere(negative, MaskedSelect(x, negative) * -10);
  EXPECT_EQ(x.ToVector<float>(), (Floats{1, 20, 3, 40, 5, 6}));
  EXPECT_EQ(Stat("round_trips"), 1);

  x.AssignWhere(negative, Ones(session, {3}));
  EXPECT_ERROR(session.Sync(), ErrorKind::kValue, "masked_update");
  EXPECT_EQ(x.ToVector<float>(), (Floats{1, 20, 3, 40, 5, 6}));
}

TEST_F(UnknownSidesTest, ALargeResultIsStreamed) {
  const Tensor numbers = Arange(session, 0, 1 << 20);
  const Ints odd = MaskedSelect(numbers, (numbers & 1) == 1).ToVector<int64_t>();
  ASSERT_EQ(odd.size(), 1 << 19);
  EXPECT_EQ(odd.back(), (1 << 20) - 1);
}

TEST_F(UnknownSidesTest, ThreadsStreamsAndFuturesLearnThemAlike) {
  for (int round = 0; round < 20; ++round) {
    const Tensor shared = rows + 0;
    std::future<Array> later = shared.DownloadAsync();
    std::future<Shape> elsewhere = std::async(std::launch::async, [&] {
      const Stream stream = session.CreateStream();
      const StreamScope scope(stream);
      return shared.shape();
    });
    EXPECT_EQ(shared.shape(), (Shape{2, 2}));
    EXPECT_EQ(elsewhere.get(), (Shape{2, 2}));
    EXPECT_EQ(later.get().ToVector<float>(), selected);
  }
}

TEST_F(UnknownSidesTest, OneBehindAnotherStreamsLaterWorkIsReadByACall) {
  session.Flush();
  const Tensor slow = Sum(Sin(Arange(session, 0.0, 1 << 22)));
  session.Flush();
  const Stream stream = session.CreateStream();
  const StreamScope scope(stream);
  EXPECT_EQ(rows.ToVector<float>(), selected);
}

TEST_F(UnknownSidesTest, AClosedSessionCannotTellThem) {
  session.Close();
  EXPECT_EQ(rows.dtype(), DType::kFloat32);
  EXPECT_ERROR(rows.shape(), ErrorCode::kCancelled, "");
}

}  // namespace
}  // namespace tensord::test
