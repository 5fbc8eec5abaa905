// Connecting, closing, deadlines and daemons that go away. Most cases have a daemon of their own.
#include "client/cpp/endpoint.h"
#include "tests/client/fixture.h"
#include "tests/client/relay.h"

namespace tensord::test {
namespace {

using client::Endpoint;
using namespace std::chrono_literals;

uint64_t Total(const DaemonProcess& daemon, const std::string& counter) {
  return Daemon(daemon.connect()).Stats().at(counter);
}

// Nothing here connects: an Endpoint only decides how one would.
TEST(EndpointTest, OnlyLoopbackIsPlaintextByDefault) {
  const ScopedVariable address("TENSORD_ADDRESS", nullptr);
  EXPECT_EQ(Endpoint({}).address, "127.0.0.1:7447");
  EXPECT_EQ(Endpoint({.address = "LocalHost:1"}).address, "127.0.0.1:1");
  for (const char* local : {"127.0.0.1:1", "127.8.8.8:1", "localhost:1", "[::1]:1"}) {
    EXPECT_FALSE(Endpoint({.address = local}).tls) << local;
  }
  for (const char* far : {"192.0.2.1:1", "127.0.0.1.invalid:1", "localhost.invalid:1", "[::]:1"}) {
    EXPECT_TRUE(Endpoint({.address = far}).tls) << far;
    EXPECT_FALSE(Endpoint({.address = far, .plaintext = true}).tls) << far;
  }
  for (const char* bad : {"host", "host:", ":1", "a:0", "a:65536", "a:1x", "::1:1", "http://a:1"}) {
    EXPECT_ERROR(Endpoint({.address = bad}), ErrorCode::kInvalidArgument, "HOST:PORT") << bad;
  }
  EXPECT_ERROR(Endpoint({.token = "a\nb"}), ErrorCode::kInvalidArgument, "printable");
  EXPECT_ERROR(Endpoint({.ca_file = "absent.pem"}), ErrorKind::kFile, "absent.pem");
}

TEST(ConnectionTest, TheTokenIsExplicitThenFromTheEnvironmentThenFromTheDaemonsFile) {
  const ScratchDirectory state;
  const ScopedVariable home("XDG_STATE_HOME", state.path().c_str());
  const ScopedVariable none("TENSORD_TOKEN", nullptr);
  const DaemonProcess daemon({.token = ""});
  const std::string by_name = "localhost" + daemon.address().substr(daemon.address().find(':'));
  const ScopedVariable address("TENSORD_ADDRESS", by_name.c_str());
  EXPECT_EQ(Session().device(), "cpu");

  const std::string token = Endpoint({}).token;
  const ScopedVariable wrong("TENSORD_TOKEN", "wrong");
  EXPECT_ERROR(Session(), ErrorCode::kUnauthenticated, "TENSORD_TOKEN");
  EXPECT_EQ(Session({.token = token + "\n"}).device(), "cpu");
}

TEST(ConnectionTest, ADaemonThatIsDownIsNamed) {
  DaemonProcess daemon;
  EXPECT_EQ(daemon.Stop(), 0);
  EXPECT_ERROR(Session(daemon.connect()), ErrorCode::kUnavailable, daemon.address());
}

TEST(ConnectionTest, ClosingFreesAtOnceAndTensorsOutliveIt) {
  const DaemonProcess daemon;
  Tensor x;
  {
    Session session(daemon.connect());
    x = session.Upload(Floats(1000));
    x.Eval();
    EXPECT_GE(Total(daemon, "live_bytes"), 4000);
  }
  EXPECT_EQ(Total(daemon, "sessions"), 0);
  EXPECT_EQ(Total(daemon, "live_bytes"), 0);
  EXPECT_EQ(x.shape(), Shape{1000});
  EXPECT_ERROR(x + 1, ErrorKind::kSessionLost, "closed");
  EXPECT_ERROR(x.Download(), ErrorKind::kSessionLost, "closed");
}

TEST(ConnectionTest, AnIdleSessionOutlivesItsLeaseAndGivesBackWhatItDropped) {
  const DaemonProcess daemon({.flags = {"--lease", "300ms"}});
  Session session(daemon.connect());
  const Tensor kept = session.Upload(Floats{1, 2});
  session.Upload(Floats(1000)).Eval();
  EXPECT_TRUE(Eventually([&] { return Total(daemon, "live_handles") == 1; }));
  std::this_thread::sleep_for(1s);
  EXPECT_EQ(Sum(kept).Item<float>(), 3);
}

TEST(ConnectionTest, AMissedDeadlineLeavesTheSessionUsable) {
  const DaemonProcess daemon;
  Session session(daemon.connect());
  Session impatient(daemon.connect(), {.timeout = 20ms});
  const Floats ones(4 << 20, 1);
  const Tensor large = session.Upload(ones);
  const WaitOptions brief = {.timeout = 20ms};
  daemon.Pause();
  EXPECT_ERROR(large.Download(brief), ErrorCode::kDeadlineExceeded, "in time");
  EXPECT_ERROR(session.Upload(ones, {4 << 20}, brief), ErrorCode::kDeadlineExceeded, "in time");
  const Tensor total = Sum(large);
  EXPECT_ERROR(total.Eval(brief), ErrorCode::kDeadlineExceeded, "in time");
  EXPECT_ERROR(total.DownloadAsync(brief).get(), ErrorCode::kDeadlineExceeded, "in time");
  const Tensor one = Ones(impatient, {});
  EXPECT_ERROR(one.Eval(), ErrorCode::kDeadlineExceeded, "in time");
  daemon.Resume();
  EXPECT_EQ(total.Item<float>(), 4 << 20);
  EXPECT_EQ(one.Item<float>({.timeout = std::chrono::milliseconds::max()}), 1);
}

TEST(ConnectionTest, RecordingWaitsForADaemonThatFallsBehind) {
  const DaemonProcess daemon;
  Session session(daemon.connect(), {.timeout = 20ms});
  Tensor x = Zeros(session, {}, {.dtype = DType::kInt32});
  int recorded = 0;
  const auto record = [&] {
    for (; recorded < 200'000; ++recorded) x += 1;
  };
  daemon.Pause();
  EXPECT_ERROR(record(), ErrorCode::kDeadlineExceeded, "in time");
  daemon.Resume();
  EXPECT_EQ(x.Item<int>({.timeout = 10min}), recorded);
}

TEST(ConnectionTest, ClosingEndsTheWaitsInProgress) {
  const DaemonProcess daemon;
  Session session(daemon.connect());
  const Tensor x = Ones(session, {});
  daemon.Pause();
  std::future<Array> future = x.DownloadAsync();
  std::future<void> waiter = std::async(std::launch::async, [&] { x.Eval(); });
  std::thread closer([&] { session.Close(); });
  EXPECT_ERROR(future.get(), ErrorCode::kCancelled, "closed");
  EXPECT_ERROR(waiter.get(), ErrorCode::kCancelled, "closed");
  daemon.Resume();
  closer.join();
}

TEST(ConnectionTest, AHandleFromBeforeARestartIsLost) {
  for (const std::string& token :
       {DaemonOptions().token, std::string("another-token-0123456789")}) {
    DaemonProcess first;
    Session session(first.connect());
    const Tensor x = session.Upload(Floats{1});
    x.Eval();
    first.Kill();
    const DaemonProcess second({.listen = first.address(), .token = token});
    Session other(second.connect());
    const Tensor same_handle = other.Upload(Floats{2});
    same_handle.Eval();
    EXPECT_ERROR(x.Download(), ErrorKind::kSessionLost, "session lost");
  }
}

TEST(ConnectionTest, ADeathWithABatchUnansweredIsReported) {
  DaemonProcess daemon;
  Session session(daemon.connect(), {.reconnect_timeout = 50ms});
  session.Eval();
  daemon.Pause();
  std::future<void> future = Ones(session, {}).EvalAsync();
  daemon.Kill();
  EXPECT_ERROR(future.get(), ErrorCode::kUnavailable, "after trying for 0.05 s");
  EXPECT_ERROR(Session(daemon.connect(), {.reconnect_timeout = 0ms}), ErrorKind::kValue,
               "positive");
}

TEST(ConnectionTest, AnIdleStreamThatDropsIsReopenedWithinTheLease) {
  const DaemonProcess daemon({.flags = {"--lease", "1500ms"}});
  Relay relay(daemon.address());
  Session session({.address = relay.address(), .token = daemon.token()});
  const Tensor x = session.Upload(Floats{1, 2});
  x.Eval();
  relay.Cut();
  std::this_thread::sleep_for(2s);
  EXPECT_EQ(Sum(x).Item<float>(), 3);
  EXPECT_EQ(relay.connections(), 2);
}

TEST(ConnectionTest, RunningOutOfMemoryLosesNothing) {
  const DaemonProcess daemon({.flags = {"--host-memory", "24MiB"}});
  Session session(daemon.connect());
  const Floats ones(4 << 20, 1);
  for (int i = 0; i < 4; ++i) session.Upload(ones);  // Each fits only once the last is released.
  Tensor x = session.Upload(ones);
  EXPECT_ERROR(session.Upload(ones), ErrorCode::kResourceExhausted, "");
  EXPECT_ERROR((x + 1).Eval(), ErrorCode::kResourceExhausted, "");
  {
    const Tensor copy = x;  // With this alive, the update cannot write in place.
    x.Assign({0}, 5);
    EXPECT_ERROR(session.Eval(), ErrorCode::kResourceExhausted, "slice_update");
    EXPECT_EQ(copy.At({0}).Item<float>(), 1);
  }
  EXPECT_EQ(x.At({0}).Item<float>(), 1);
  x.Assign({0}, 5);
  EXPECT_EQ(Sum(x).Item<float>(), (4 << 20) + 4);
}

}  // namespace
}  // namespace tensord::test
