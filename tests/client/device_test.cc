// Devices: the CPU, and two GPUs that the stand-in driver emulates.
#include <fstream>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(SessionTest, TheCpuIsADeviceLikeAnyOther) {
  EXPECT_THAT(session.devices(), ElementsAre("cpu"));
  const Tensor x = ToDevice(session.Upload(Floats{1, 2}, {2}, {.device = " CPU"}), "cpu");
  EXPECT_EQ(x.device(), "cpu");
  EXPECT_EQ(x.nbytes(), 8);

  const char* advice = "no device \"cuda\"; it has cpu";
  EXPECT_ERROR(ToDevice(x, "cuda"), ErrorKind::kValue, advice);
  EXPECT_ERROR(Zeros(session, {}, {.device = "cuda"}), ErrorKind::kValue, advice);
  EXPECT_ERROR(session.Upload(Floats{1}, {}, {.device = "cuda"}), ErrorKind::kValue, advice);
  EXPECT_ERROR(session.UploadAsync(x.Download(), {.device = "cuda"}), ErrorKind::kValue, advice);
  EXPECT_ERROR(Session(SharedDaemon().connect(), {.device = "cuda"}), ErrorKind::kValue, "cpu");
  EXPECT_EQ(x.ToVector<float>(), (Floats{1, 2}));
}

// The client must say the same.
std::string DeviceOnDaemon(Session& session, const Tensor& tensor) {
  Batch batch;
  const Batch::Ref same = batch.Add("to_device", {batch.Input(tensor)});
  batch.Keep(same);
  EXPECT_EQ(session.Run(batch).tensor(same).device(), tensor.device());
  return tensor.device();
}

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    const std::filesystem::path stand_in = StandInDir();
    if (stand_in.empty()) GTEST_SKIP() << "the stand-in CUDA driver was not built";
    daemon.emplace(DaemonOptions{.flags = {"--device", "cuda", "--placement-costs", "typical"},
                                 .environment = {"LD_LIBRARY_PATH=" + stand_in.string(),
                                                 "FAKE_CUDA_CONTROL=" + switches.path().string()}});
  }

  Session Open(const char* device) { return Session(daemon->connect(), {.device = device}); }
  void SwitchOn(const char* name) { std::ofstream(switches.path() / name).put('\n'); }

  ScratchDirectory switches;
  std::optional<DaemonProcess> daemon;
};

TEST_F(GpuTest, AKindMeansTheSessionsDeviceOrElseTheFirst) {
  Session second = Open("cuda:1");
  EXPECT_EQ(second.device(), "cuda:1");
  EXPECT_THAT(second.devices(), ElementsAre("cuda:0", "cuda:1", "cpu"));
  EXPECT_EQ(Zeros(second, {}).device(), "cuda:1");
  EXPECT_EQ(Zeros(second, {}, {.device = "cuda"}).device(), "cuda:1");
  EXPECT_ERROR(Zeros(second, {}, {.device = "cuda:2"}), ErrorKind::kValue, "cuda:0, cuda:1, cpu");
  Session host = Open("cpu");
  EXPECT_EQ(Zeros(host, {}, {.device = "cuda"}).device(), "cuda:0");
  EXPECT_THAT(Open("cuda").device(), HasSubstr("cuda:"));
  EXPECT_ERROR(Open("cuda:2"), ErrorKind::kValue, "cuda:1");
}

TEST_F(SessionTest, WithNoGpuAutoIsTheCpu) {
  EXPECT_EQ(Session(SharedDaemon().connect(), {.device = "auto"}).device(), "cpu");
  EXPECT_EQ(Zeros(session, {}, {.device = "Auto"}).device(), "cpu");
}

TEST_F(GpuTest, TensorsOnAutoJoinOthersButAreWrittenWhereTheyAre) {
  Session session = Open("auto");
  EXPECT_EQ(session.device(), "auto");
  EXPECT_THAT(session.devices(), ElementsAre("cuda:0", "cuda:1", "cpu"));
  Session second = Open("auto");
  EXPECT_EQ(Zeros(second, {}, {.device = "cuda"}).device(), "cuda:1");

  Tensor x = session.Upload(Floats{1, 2});
  Tensor y = session.Upload(Floats{10, 20}, {2}, {.device = "cpu"});
  EXPECT_EQ(DeviceOnDaemon(session, x), "auto");
  EXPECT_EQ(DeviceOnDaemon(session, x + y), "cpu");
  EXPECT_EQ(DeviceOnDaemon(session, ToDevice(y, "auto")), "auto");
  EXPECT_ERROR(Concat({x, y, ToDevice(x, "cuda:0")}), ErrorKind::kValue,
               "is on cpu but float32[2] is on cuda:0");
  x.Assign({0}, y.At({1}));
  y.Assign({0}, x.At({1}));
  EXPECT_EQ(DeviceOnDaemon(session, x), "auto");
  EXPECT_EQ(DeviceOnDaemon(session, y), "cpu");
  EXPECT_EQ(x.ToVector<float>(), (Floats{20, 2}));
  EXPECT_EQ(y.ToVector<float>(), (Floats{2, 20}));
}

TEST_F(GpuTest, AProgramMixesAutoWithAnotherDevice) {
  Session session = Open("auto");
  Tensor x = session.Upload(Floats{1, 2});
  const Tensor y = session.Upload(Floats{10, 20}, {2}, {.device = "cpu"});
  const auto expect = [&](const Tensor& tensor, const char* device, const Floats& values) {
    EXPECT_EQ(DeviceOnDaemon(session, tensor), device);
    EXPECT_EQ(tensor.ToVector<float>(), values);
  };

  const auto [own, joined] =
      Compile([](const Tensor& a, const Tensor& b) { return std::pair(a + a, a + b); })(x, y);
  expect(own, "auto", {2, 4});
  expect(joined, "cpu", {11, 22});
  expect(Loop(
             3, [&](const Tensor& state) { return state + y; }, x),
         "auto", {31, 62});
  expect(Loop(
             3, [&](const Tensor& state) { return state + x; }, y),
         "cpu", {13, 26});
  expect(Grad([&](const Tensor& a) { return Sum(a * y); })(x), "auto", {10, 20});
  Compile([](Tensor& a, const Tensor& b) { a.Assign({}, b); })(x, y);
  expect(x, "auto", {10, 20});
}

TEST_F(GpuTest, AProgramsTensorsLiveWhereTheyWouldUntraced) {
  Session session = Open("cuda:0");
  const Tensor x = session.Upload(Floats{1, 2}, {2}, {.device = "cpu"});
  const auto [doubled, ones] =
      Compile([&](const Tensor& y) { return std::pair(y + y, Ones(session, {2})); })(x);
  EXPECT_EQ(ones.device(), "cuda:0");
  EXPECT_THAT((ToDevice(doubled, "cuda:0") + ones).ToVector<float>(), ElementsAre(3, 5));
  const auto first = Compile([](const Tensor& y, const Tensor&) { return y; });
  EXPECT_ERROR(first(x, ones), ErrorKind::kValue, "is on cpu but float32[2] is on cuda:0");
  const auto leave = [](const Tensor& y) { return ToDevice(y, "cpu"); };
  EXPECT_ERROR(Loop(1, leave, ones), ErrorKind::kValue, "moves state from cuda:0 to cpu");
}

TEST_F(GpuTest, TensorsLiveWhereTheClientSays) {
  Session session = Open("cuda:0");
  const auto described = [&](const Tensor& tensor) { return DeviceOnDaemon(session, tensor); };
  const Floats large(300'000, 2);
  const Tensor x = session.Upload(Floats{1, 2});
  const Tensor y = session.Upload(Floats{10, 20}, {2}, {.device = "cuda:1"});
  EXPECT_EQ(described(x), "cuda:0");
  EXPECT_EQ(described(y + y), "cuda:1");
  EXPECT_EQ(described(Ones(session, {2}, {.device = "cpu"})), "cpu");
  EXPECT_EQ(described(session.Upload(large, {300'000}, {.device = "cpu"})), "cpu");
  const Tensor streamed = session.UploadAsync({large, {300'000}}, {.device = "cuda:1"});
  EXPECT_EQ(described(streamed), "cuda:1");
  EXPECT_TRUE(ToDevice(streamed, "cuda:0").ToVector<float>() == large);

  EXPECT_ERROR(x + y, ErrorKind::kValue,
               "add: float32[2] is on cuda:0 but float32[2] is on cuda:1; move one, as with "
               "ToDevice(x, \"cuda:0\")");
  const Tensor moved = ToDevice(x, "cuda:1") + y;
  EXPECT_EQ(described(moved), "cuda:1");
  EXPECT_EQ(moved.ToVector<float>(), (Floats{11, 22}));
  const Tensor placed = Call("add", {x, y}, {}, "cpu")[0];
  EXPECT_EQ(described(placed), "cpu");
  EXPECT_EQ(placed.ToVector<float>(), (Floats{11, 22}));
}

TEST_F(GpuTest, AHandBuiltBatchSpansDevices) {
  Session session(daemon->connect(), {.device = "cuda:1", .dtype = DType::kFloat64});
  Batch batch;
  const Batch::Ref x = batch.Input(Array(Floats{1, 2}, {2}), "cpu");
  const Batch::Ref y = batch.Input(Array(Floats{10, 20}, {2}));
  batch.Add("add", {x, y});
  batch.Add("add", {x, x}, {}, "cuda:7");
  const Batch::Ref sum = batch.Add("add", {x, y}, {}, "cuda");
  const Batch::Ref chosen = batch.Add("where", {batch.Add("greater", {x, 1}), 0.1, 0.2});
  for (const Batch::Ref ref : {x, sum, chosen}) batch.Keep(ref);
  batch.Fetch(sum);
  const BatchResult result = session.Run(batch);
  EXPECT_TRUE(Matches(result.statuses()[0], ErrorKind::kValue, "cuda:1"));
  EXPECT_TRUE(Matches(result.statuses()[1], ErrorCode::kInvalidArgument, "cuda:7"));
  EXPECT_EQ(result.array(sum).ToVector<float>(), (Floats{11, 22}));
  EXPECT_EQ(result.tensor(sum).device(), "cuda:1");
  EXPECT_EQ(result.tensor(x).device(), "cpu");
  EXPECT_EQ(result.tensor(chosen).ToVector<double>(), (std::vector{0.2, 0.1}));
}

TEST_F(GpuTest, StreamsHandTensorsAcrossDevices) {
  Session session = Open("cuda:0");
  const Stream first = session.CreateStream();
  const Stream second = session.CreateStream();
  std::vector<std::future<Array>> results;
  for (int i = 0; i < 4; ++i) {
    const Tensor x = first.UploadAsync({Floats(600'000, i), {600'000}});
    const StreamScope scope(second);
    const Tensor there = ToDevice(x, "cuda:1");
    results.push_back(session.DownloadAsync(there + there));
  }
  for (int i = 0; i < 4; ++i) {
    EXPECT_TRUE(results[i].get().ToVector<float>() == Floats(600'000, 2 * i)) << i;
  }
}

TEST_F(GpuTest, ALostDeviceEndsEverySessionWithOneError) {
  Session session = Open("cuda:0");
  Session idle = Open("cpu");
  const Stream stream = session.CreateStream();
  const Tensor x = session.Upload(Floats{1, 2});
  const Tensor large = session.Upload(Floats(600'000));
  session.Sync();
  SwitchOn("fatal");
  std::future<Array> download = stream.DownloadAsync(large);
  const std::optional<Error> first = ErrorOf([&] { (x + x).Eval(); });
  ASSERT_TRUE(Matches(first, ErrorKind::kDeviceLost, "cuda:0"));
  const std::string message = first->what();
  EXPECT_ERROR(download.get(), ErrorKind::kDeviceLost, message);
  EXPECT_TRUE(Eventually([&] { return ErrorOf([&] { idle.Flush(); }).has_value(); }));
  EXPECT_ERROR(idle.Sync(), ErrorKind::kDeviceLost, "cuda:0");
  EXPECT_EQ(daemon->Stop(), 1);

  EXPECT_ERROR(x + 1, ErrorCode::kDataLoss, message);
  EXPECT_ERROR(large.Download(), ErrorKind::kDeviceLost, message);
  EXPECT_ERROR(stream.Sync(), ErrorKind::kDeviceLost, message);
  EXPECT_ERROR(session.UploadAsync({Floats(600'000), {600'000}}), ErrorKind::kDeviceLost, message);
  EXPECT_ERROR(session.CreateStream(), ErrorKind::kDeviceLost, message);
  EXPECT_ERROR(session.Stats(), ErrorKind::kDeviceLost, message);
  session.Close();
  EXPECT_ERROR(x.Eval(), ErrorKind::kDeviceLost, message);
}

TEST_F(GpuTest, ATransferAloneCanMeetTheLoss) {
  Session session = Open("cuda:0");
  SwitchOn("fatal");
  const auto upload = [&] {
    session.UploadAsync({Floats(600'000), {600'000}});
    session.Sync();
  };
  EXPECT_ERROR(upload(), ErrorKind::kDeviceLost, "cuda:0");
  EXPECT_ERROR(Ones(session, {}), ErrorKind::kDeviceLost, "cuda:0");
}

}  // namespace
}  // namespace tensord::test
