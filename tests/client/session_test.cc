// Recording, waiting, transfers and errors, on a daemon that stays up.
#include <numeric>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using testing::HasSubstr;

Ints Iota(size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_F(SessionTest, TenThousandOpsAreOneBatchAndOneRoundTrip) {
  for (const int count : {2'000, 10'000}) {
    const Counters before = session.Stats();
    Tensor x = session.Upload(Floats{0, 1});
    for (int i = 0; i < count; ++i) x = x + 1;
    EXPECT_EQ(x.ToVector<float>(), (Floats{count + 0.f, count + 1.f}));
    const Counters after = session.Stats();
    EXPECT_EQ(after.at("round_trips") - before.at("round_trips"), 1);
    EXPECT_EQ(after.at("batches") - before.at("batches"), 1);
    EXPECT_EQ(after.at("ops") - before.at("ops"), count);
  }
}

TEST_F(SessionTest, StatsPrintASummaryAndStartAgainAfterAReset) {
  const Tensor x = session.Upload(Floats(512, 1));
  EXPECT_EQ((x * 2 + 1).ToVector<float>(), Floats(512, 3));
  Statistics stats = session.Stats();
  EXPECT_EQ(stats.devices.back().device, "cpu");
  EXPECT_EQ(stats.devices.back().ops, 2);
  EXPECT_GT(stats.devices.back().time.count(), 0);
  EXPECT_THAT(ToString(stats), testing::AllOf(HasSubstr("requests  round trips 1, "),
                                              HasSubstr("\ncpu       ops 2, time "),
                                              HasSubstr("uploaded 2.0 KiB, downloaded 2.0 KiB\n"),
                                              HasSubstr("confidence 0.00, threshold 0.70")));

  session.ResetStats();
  stats = session.Stats();
  EXPECT_EQ(stats.devices.back().ops, 0);
  std::erase_if(stats, [](const auto& counter) { return counter.second == 0; });
  EXPECT_EQ(stats, (Counters{{"live_bytes", 2048}, {"live_handles", 1}}));
  EXPECT_GE(Daemon(SharedDaemon().connect()).Stats().devices.back().ops, 2);
}

TEST_F(SessionTest, TemporariesFuseEvenInTheStatementThatWaits) {
  const auto cost = [](Session& on) {
    const Tensor a = on.Upload(Floats(4096, 1));
    const Tensor b = on.Upload(Floats(4096, 2));
    const Tensor c = on.Upload(Floats(4096, -2));
    const Counters before = on.Stats();
    EXPECT_EQ((Tanh(a * b + c) * Exp(-a * a) + 0.5 * b).ToVector<float>(), Floats(4096, 1));
    const Counters after = on.Stats();
    return std::pair(after.at("kernel_launches") - before.at("kernel_launches"),
                     after.at("allocations") - before.at("allocations"));
  };
  EXPECT_THAT(cost(session), testing::Pair(1, 1));
  Session plain(SharedDaemon().connect(), {.unoptimized = true});
  EXPECT_GE(cost(plain).first, 9);
}

TEST_F(SessionTest, ADeepChainIsEvaluatedOrDropped) {
  constexpr int kDepth = 300'000;
  for (const bool evaluate : {true, false}) {
    Tensor x = Zeros(session, {}, {.dtype = DType::kInt64});
    for (int i = 0; i < kDepth; ++i) x += 1;
    if (evaluate) {
      EXPECT_EQ(x.Item<int>(), kDepth);
    }
  }
  EXPECT_EQ(Stat("live_handles"), 0);
  EXPECT_GT(Stat("batches"), 2 * kDepth / 20'000) << "recording must flush by itself";
}

TEST_F(SessionTest, InlineUploadsPastTheMessageLimitAreSplit) {
  const Floats ones(1 << 18, 1);
  Tensor total = Zeros(session, {});
  for (int i = 0; i < 40; ++i) total += Sum(session.Upload(ones));
  EXPECT_EQ(total.Item<float>(), 40 << 18);
}

TEST_F(SessionTest, ShapeErrorsAreRaisedAtTheCallWithNoRoundTrip) {
  const Tensor x = Ones(session, {2, 3});
  EXPECT_ERROR(Matmul(x, x), ErrorKind::kValue, "matmul: cannot multiply float32[2,3] by");
  EXPECT_ERROR(x + Transpose(x), ErrorKind::kValue, "[2,3] with [3,2]");
  EXPECT_ERROR(Sum(x, {.axis = 2}), ErrorKind::kAxis, "axis 2");
  EXPECT_ERROR(x & 1, ErrorKind::kType, "float32");
  EXPECT_ERROR(Zeros(session, {2, 2, 5, 5581, 8681, 49477, 384773}), ErrorKind::kValue, "large");
  EXPECT_ERROR(Zeros(session, Shape(33, 1)), ErrorKind::kValue, "33 axes");
  EXPECT_ERROR(Concat(std::vector(5000, x)), ErrorKind::kValue, "5000 operands");
  EXPECT_ERROR(Call("frobnicate", {x}), ErrorCode::kInvalidArgument, "frobnicate");
  EXPECT_ERROR(Call("sum", {x}, {{"axes", 0}}), ErrorKind::kType, "axes");
  EXPECT_ERROR(Add(1, 2), ErrorKind::kType, "Session::Call");
  EXPECT_ERROR(Tensor() + 1, ErrorCode::kInvalidArgument, "holds nothing");
  EXPECT_ERROR(session.Upload(Floats(5), {2, 3}), ErrorKind::kValue, "24 bytes, but got 20");
  Session other(SharedDaemon().connect());
  EXPECT_ERROR(x + Ones(other, {}), ErrorCode::kInvalidArgument, "another session");
  EXPECT_ERROR(other.Eval({x}), ErrorCode::kInvalidArgument, "another session");
  EXPECT_EQ(Stat("round_trips"), 0);
  EXPECT_EQ(Sum(x).Item<float>(), 6);
}

TEST_F(SessionTest, InferIsAskedOncePerQuestion) {
  for (int i = 0; i < 10; ++i) EXPECT_EQ(Arange(session, 0, 7, {.step = 2}).shape(), Shape{4});
  EXPECT_EQ(Stat("round_trips"), 1);
  EXPECT_EQ(Arange(session, 0, 7, {.step = 3}).shape(), Shape{3});
  EXPECT_ERROR(Arange(session, 0, 7, {.step = 0}), ErrorKind::kValue, "step");
}

TEST_F(SessionTest, AFailureStaysWithItsDependents) {
  const Tensor x = session.Upload(Floats{1, 2});
  Tensor bad = Take(x, session.Upload(Ints{2}));
  for (int i = 0; i < 1000; ++i) bad += 1;
  EXPECT_EQ(Sum(x).Item<float>(), 3);
  EXPECT_ERROR(bad.Eval(), ErrorKind::kIndex, "take");
  EXPECT_ERROR(bad.Download(), ErrorKind::kIndex, "take");
  EXPECT_ERROR(session.Eval({x, bad}), ErrorKind::kIndex, "take");
  EXPECT_LT(std::string(ErrorOf([&] { bad.Eval(); }).value().what()).size(), 300);
  EXPECT_ERROR((Astype(x, DType::kUInt8) + 300).Eval(), ErrorKind::kOverflow, "300");
}

TEST_F(SessionTest, AFailedUpdateIsRaisedOnceAndKeepsTheOldValue) {
  for (const bool flush : {false, true}) {
    Tensor x = session.Upload(Floats{1, 2, 3});
    x.AssignAt(session.Upload(Ints{0, 3}), 9);
    x.Assign({1}, 7);
    if (flush) session.Stats();
    EXPECT_ERROR(Ones(session, {}).Eval(), ErrorKind::kIndex, "put");
    EXPECT_EQ(x.ToVector<float>(), (Floats{1, 7, 3}));
  }
}

TEST_F(SessionTest, BytesAreWrittenInPlaceAndOutlastAFailure) {
  Tensor text = Ones(session, {100'000}, {.dtype = DType::kUInt8});
  text.Eval();
  const Counters before = session.Stats();
  for (int64_t end = 9; end > 4; --end) {
    text = mem::Memset(std::move(text), end, 0, 1);
    EXPECT_EQ(mem::Strlen(text, 0).Item<int64_t>(), end);
  }
  const Counters after = session.Stats();
  EXPECT_EQ(after.at("round_trips") - before.at("round_trips"), 5);
  EXPECT_LT(after.at("allocated_bytes") - before.at("allocated_bytes"), 1000);

  text = mem::Memset(std::move(text), session.Upload(Ints{0, 99'999}), 0, 2);
  EXPECT_ERROR(text.Eval(), ErrorKind::kIndex, "2 bytes at offset 99999");
  EXPECT_EQ(mem::Strlen(text, 0).Item<int64_t>(), 5);
}

TEST_F(SessionTest, LargeTensorsMoveInChunks) {
  const Ints values = Iota(700'001);
  std::vector<size_t> steps;
  const WaitOptions watched = {.progress = [&](size_t done, size_t total) {
    EXPECT_EQ(total, values.size() * 8);
    steps.push_back(done);
  }};
  const Tensor x = session.Upload(values, {700'001}, watched);
  EXPECT_EQ(steps.size(), 6);
  steps.clear();
  Ints back(values.size());
  x.DownloadTo<int64_t>(back, watched);
  EXPECT_TRUE(back == values);
  EXPECT_GE(steps.size(), 6);
  EXPECT_EQ(steps.back(), x.nbytes());
  EXPECT_EQ(Stat("round_trips"), 2);
  EXPECT_EQ(Stat("bytes_uploaded"), x.nbytes());
  EXPECT_EQ(Stat("bytes_downloaded"), x.nbytes());
  EXPECT_TRUE(x.At({Range{.step = -1}}).ToVector<int64_t>() == Ints(back.rbegin(), back.rend()));
  EXPECT_ERROR(x.DownloadTo<int64_t>(std::span(back).first(5)), ErrorKind::kValue, "has 40");

  const Tensor bad = x + Take(x, 700'001);
  session.Stats();
  EXPECT_ERROR(bad.Download(), ErrorKind::kIndex, "take");
}

TEST_F(SessionTest, SizesAroundEachThresholdRoundTrip) {
  for (const size_t size : {0, 1, 1 << 20, (1 << 20) + 1, 2 << 20, (2 << 20) + 1}) {
    std::vector<uint8_t> bytes(size);
    for (size_t i = 0; i < size; ++i) bytes[i] = i % 251;
    EXPECT_TRUE(session.Upload(bytes).ToVector<uint8_t>() == bytes) << size;
  }
  EXPECT_EQ(session.Upload(Floats{}, {3, 0}).Download().shape(), (Shape{3, 0}));
}

TEST_F(SessionTest, AnAbandonedTransferLeavesNothingBehind) {
  const Ints values = Iota(2 << 20);
  const WaitOptions abandon = {.progress = [](size_t, size_t) { throw std::logic_error("stop"); }};
  EXPECT_THROW(session.Upload(values, {2 << 20}, abandon), std::logic_error);
  EXPECT_THROW(session.Upload(values).Download(abandon), std::logic_error);
  EXPECT_TRUE(Eventually([&] { return Stat("live_bytes") == 0; }));
}

TEST_F(SessionTest, ManyTensorsShareOneRoundTrip) {
  std::vector<Tensor> tensors(5000);
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = Full(session, {}, i);
  const std::vector<Array> arrays = session.Download(tensors);
  ASSERT_EQ(arrays.size(), tensors.size());
  for (size_t i = 0; i < arrays.size(); ++i) ASSERT_EQ(arrays[i].At(0).As<size_t>(), i);
  EXPECT_EQ(Stat("round_trips"), 1);
}

TEST_F(SessionTest, FuturesOutliveTheirInputs) {
  std::vector<std::future<Array>> futures;
  for (const size_t size : {3, 400'000, 5}) {
    futures.push_back((session.Upload(Iota(size)) * 2).DownloadAsync());
  }
  std::future<void> failed = Take(Ones(session, {2}), 5).EvalAsync();
  std::future<void> fine = Ones(session, {2}).EvalAsync();
  for (std::future<Array>& future : futures) {
    const Array array = future.get();
    EXPECT_EQ(array.values<int64_t>().back(), 2 * (array.size() - 1));
  }
  EXPECT_ERROR(failed.get(), ErrorKind::kIndex, "take");
  EXPECT_NO_THROW(fine.get());
}

TEST_F(SessionTest, CallbacksRunInOrderAndMayUseTheSession) {
  const Tensor ten = Full(session, {}, 10);
  Ints seen;
  for (int i = 0; i < 3; ++i) {
    Full(session, {}, i).DownloadThen([&](std::future<Array> result) {
      seen.push_back((ten + result.get().At(0)).Item<int64_t>());
    });
  }
  std::promise<void> done;
  Take(Ones(session, {2}), 5).EvalThen([&](std::future<void> result) {
    EXPECT_ERROR(result.get(), ErrorKind::kIndex, "take");
    session.Close();
    done.set_value();
  });
  done.get_future().wait();
  EXPECT_EQ(seen, (Ints{10, 11, 12}));
}

TEST_F(SessionTest, ThreadsShareASession) {
  const Tensor shared = session.Upload(Iota(100));
  std::vector<std::future<void>> threads(8);
  for (int id = 0; id < std::ssize(threads); ++id) {
    threads[id] = std::async(std::launch::async, [&, id] {
      for (int round = 0; round < 200; ++round) {
        const Tensor total = Sum(shared * id + session.Upload(Ints{round}));
        const int got =
            round % 3 == 0 ? total.DownloadAsync().get().At(0).As<int>() : total.Item<int>();
        ASSERT_EQ(got, 4950 * id + 100 * round);
      }
    });
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_TRUE(Eventually([&] { return Stat("live_handles") == 1; }));
}

TEST_F(SessionTest, ExplainLeavesTheOpsRecorded) {
  const Tensor x = session.Upload(Floats{0, 0});
  const Tensor y = Tanh(x * 2) + 1;
  const Plan plan = session.Explain();
  EXPECT_THAT(plan.text, HasSubstr("tanh"));
  EXPECT_THAT(plan.graphviz, HasSubstr("digraph"));
  EXPECT_EQ(y.ToVector<float>(), (Floats{1, 1}));
  EXPECT_EQ(Stat("batches"), 1);
}

TEST_F(SessionTest, AHandBuiltBatchHasAStatusForEachOp) {
  Batch batch;
  const Batch::Ref x = batch.Input(session.Upload(Floats{3, 1, 2}));
  const Batch::Ref doubled = batch.Add("multiply", {x, 2});
  const Batch::Ref bad = batch.Add("reshape", {doubled}, {{"shape", Shape{2, 2}}});
  const Batch::Ref dependent = batch.Add("exp", {bad});
  batch.Add("frobnicate", {});
  const std::vector<Batch::Ref> top = batch.AddWithResults(2, "top_k", {doubled}, {{"k", 2}});
  const Batch::Ref large = batch.Add("arange", {}, {{"start", 0}, {"stop", 300'000}});
  batch.Keep(top[0]);
  for (const Batch::Ref ref : {x, dependent, top[1], large}) batch.Fetch(ref);

  for (int run = 0; run < 2; ++run) {
    const BatchResult result = session.Run(batch);
    const auto& statuses = result.statuses();
    ASSERT_EQ(statuses.size(), 6);
    EXPECT_FALSE(statuses[0] || statuses[4] || statuses[5]);
    EXPECT_TRUE(Matches(statuses[1], ErrorKind::kValue, "op 1 (reshape)"));
    EXPECT_TRUE(Matches(statuses[2], ErrorKind::kValue, "op 1 (reshape)"));
    EXPECT_TRUE(Matches(statuses[3], ErrorCode::kInvalidArgument, "frobnicate"));
    EXPECT_EQ(result.array(x).ToVector<float>(), (Floats{3, 1, 2}));
    EXPECT_EQ(result.array(top[1]).ToVector<int64_t>(), (Ints{0, 2}));
    EXPECT_TRUE(result.array(large).ToVector<int64_t>() == Iota(300'000));
    EXPECT_EQ((result.tensor(top[0]) + 1).ToVector<float>(), (Floats{7, 5}));
    EXPECT_ERROR(result.array(dependent), ErrorKind::kValue, "reshape");
    EXPECT_ERROR(result.array(doubled), ErrorCode::kInvalidArgument, "Fetch");
  }
  EXPECT_EQ(Stat("live_handles"), 1);
}

TEST_F(SessionTest, ABatchPastALimitIsRefusedAndTheSessionGoesOn) {
  Batch many;
  for (int i = 0; i < 70'000; ++i) many.Add("add", {1, 2});
  EXPECT_TRUE(ErrorOf([&] { session.Run(many); }));
  Batch huge;
  huge.Add(std::string(33 << 20, 'a'), {});
  EXPECT_ERROR(session.Run(huge), ErrorCode::kResourceExhausted, "limit");
  EXPECT_EQ(session.Call("add", {1, 2})[0].Item<int>(), 3);
}

TEST_F(SessionTest, APlaceholderIsExplainedButNotRun) {
  Batch batch;
  batch.Keep(batch.Add("exp", {batch.Placeholder({DType::kFloat32, {1 << 20, 1 << 20}})}));
  EXPECT_THAT(session.Explain(batch).text, HasSubstr("exp"));
  EXPECT_ERROR(session.Run(batch), ErrorCode::kInvalidArgument, "placeholder");
}

}  // namespace
}  // namespace tensord::test
