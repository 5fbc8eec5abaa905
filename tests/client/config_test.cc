// The client config file, and the default dtype.
#include <cmath>
#include <fstream>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using enum DType;

class ConfigTest : public testing::Test {
 protected:
  void Write(const std::string& text) {
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << text;
  }

  ScratchDirectory home;
  std::filesystem::path file = home.path() / ".config/tensord/client.toml";
  ScopedVariable home_variable{"HOME", home.path().c_str()};
  ScopedVariable no_xdg{"XDG_CONFIG_HOME", nullptr};
  ScopedVariable no_address{"TENSORD_ADDRESS", nullptr};
  ConnectOptions connect = SharedDaemon().connect();
};

TEST_F(ConfigTest, SetsTheAddressDeviceAndDType) {
  const std::string address = "address = \"" + connect.address + "\"";
  for (const std::string& text :
       {address + "\ndevice = 'cpu'\ndtype = 'float64'\n",
        "\xEF\xBB\xBF" + address + "\r\ndevice = ' CPU '  # here\r\n\r\ndtype = 'Float64'"}) {
    Write(text);
    ASSERT_EQ(Daemon().address(), connect.address);
    Session session({.token = connect.token});
    EXPECT_EQ(session.device(), "cpu");
    EXPECT_EQ(Ones(session, {}).dtype(), kFloat64);
  }
}

// A Daemon connects to nothing until it is asked something.
TEST_F(ConfigTest, AnArgumentBeatsTheEnvironmentWhichBeatsTheFile) {
  Write("address = '127.0.0.1:1'\ndevice = 'cuda:9'\ndtype = 'float16'");
  EXPECT_EQ(Daemon().address(), "127.0.0.1:1");
  const ScopedVariable address("TENSORD_ADDRESS", "127.0.0.1:2");
  EXPECT_EQ(Daemon().address(), "127.0.0.1:2");
  EXPECT_EQ(Daemon({.address = "127.0.0.1:3"}).address(), "127.0.0.1:3");
  EXPECT_EQ(Session(connect, {.device = "cpu"}).dtype(), kFloat16);
  EXPECT_EQ(Session(connect, {.device = "cpu", .dtype = kFloat32}).dtype(), kFloat32);
}

TEST_F(ConfigTest, TheEnvironmentSaysWhereItIs) {
  Write("dtype = 'float16'");
  const ScopedVariable elsewhere("XDG_CONFIG_HOME", home.path().c_str());
  EXPECT_EQ(Session(connect).dtype(), kFloat32);
  file = home.path() / "tensord/client.toml";
  Write("dtype = 'bfloat16'");
  EXPECT_EQ(Session(connect).dtype(), kBFloat16);

  file = home.path() / "named.toml";
  const ScopedVariable named("TENSORD_CLIENT_CONFIG", file.c_str());
  EXPECT_ERROR(Session(connect), ErrorKind::kFile, "named.toml\", which TENSORD_CLIENT_CONFIG");
  Write("dtype = 'float64'");
  EXPECT_EQ(Session(connect).dtype(), kFloat64);
  const ScopedVariable directory("TENSORD_CLIENT_CONFIG", home.path().c_str());
  EXPECT_ERROR(Session(connect), ErrorKind::kFile, "not a directory");
}

TEST_F(ConfigTest, AMistakeNamesTheFileAndTheKey) {
  const std::pair<const char*, const char*> cases[] = {
      {"adress = 'a:1'", R"(key "adress": there is no such key)"},
      {"[client]\ndevice = 'cpu'", R"(key "client")"},
      {"device = 0", R"(key "device": the value must be a string)"},
      {"device = ' '", R"(key "device": the value is empty)"},
      {"device = 'cuda:9'", R"(key "device")"},
      {"device = 'gpü'", R"(key "device")"},
      {"dtype = 'int32'", R"(key "dtype": "int32" is not float16)"},
      {"address = 'nowhere'", R"(key "address": the address "nowhere" is not HOST:PORT)"},
      {"\ndevice = cpu", "line 2"}};
  for (const auto& [text, message] : cases) {
    Write(text);
    EXPECT_ERROR(Session(connect), ErrorKind::kFile, file.string() + "\", " + message) << text;
  }
}

TEST(DefaultDTypeTest, IsThatOfFloatsWhichNothingElseTypes) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    Session session(SharedDaemon().connect(), {.dtype = dtype});
    const auto expect = [](const Tensor& tensor, DType expected, double last) {
      EXPECT_EQ(tensor.dtype(), expected);
      EXPECT_EQ(tensor.Download().At(tensor.size() - 1).As<double>(), last);
    };
    expect(Zeros(session, {2}), dtype, 0);
    expect(Ones(session, {2}), dtype, 1);
    expect(Empty(session, {2}), dtype, 0);
    expect(Full(session, {2}, 1.5), dtype, 1.5);
    expect(Arange(session, 0, 2, {.step = 0.5}), dtype, 1.5);
    expect(Linspace(session, 0, 3, 2), dtype, 3);
    expect(Eye(session, 2), dtype, 1);
    expect(RandomUniform(session, {2}, {.low = 3, .high = 3}), dtype, 3);
    expect(RandomNormal(session, {2}, {.mean = 3, .std = 0}), dtype, 3);
    expect(session.Call("add", {1, 0.5})[0], dtype, 1.5);
    expect(session.Call("negative", {INFINITY})[0], dtype, -INFINITY);
    expect(Where(Arange(session, 0, 2) > 0, 0.5, 2), dtype, 0.5);

    expect(Ones(session, {2}, {.dtype = kFloat32}) * 0.5, kFloat32, 0.5);
    expect(session.Upload(Floats{2}), kFloat32, 2);
    expect(Full(session, {2}, 3), kInt64, 3);
    expect(Arange(session, 0, 2), kInt64, 1);
    expect(RandomIntegers(session, {2}, 1), kInt64, 0);
    expect(session.Call("add", {1, 2})[0], kInt64, 3);
  }
  EXPECT_ERROR(Session(SharedDaemon().connect(), {.dtype = kInt32}), ErrorKind::kType, "not int32");
}

TEST(DefaultDTypeTest, ComplexNumbersFollowIt) {
  const std::complex<double> z(0.1, 0.2);
  Session wide(SharedDaemon().connect(), {.dtype = kFloat64});
  EXPECT_EQ(Full(wide, {}, z).Item<std::complex<double>>(), z);
  EXPECT_EQ(Linspace(wide, z, 1, 1).Item<std::complex<double>>(), z);
  EXPECT_EQ(wide.Call("add", {0.1, z})[0].Item<std::complex<double>>(), 0.1 + z);
  Batch batch;
  const Batch::Ref sum = batch.Add("add", {z, 0.1});
  batch.Fetch(sum);
  EXPECT_EQ(wide.Run(batch).array(sum).At(0), Scalar(z + 0.1));

  Session narrow(SharedDaemon().connect(), {.dtype = kFloat16});
  EXPECT_EQ(Full(narrow, {}, z).dtype(), kComplex64);
  EXPECT_EQ(narrow.Call("add", {0.1, z})[0].dtype(), kComplex64);
}

TEST(DefaultDTypeTest, LiteralsKeepTheirPrecisionAndHandBuiltBatchesTheirStatuses) {
  Session session(SharedDaemon().connect(), {.dtype = kFloat64});
  EXPECT_EQ(session.Call("add", {0.1, 0.2})[0].Item<double>(), 0.1 + 0.2);

  Batch batch;
  const Batch::Ref sum = batch.Add("add", {0.1, 0.2});
  const Batch::Ref tenth = batch.Add("full", {}, {{"shape", 1}, {"fill_value", 0.1}});
  batch.Add("reshape", {sum}, {{"shape", 2}});
  batch.Fetch(sum);
  batch.Fetch(tenth);
  const BatchResult result = session.Run(batch);
  EXPECT_EQ(result.array(sum).values<double>()[0], 0.1 + 0.2);
  EXPECT_EQ(result.array(tenth).values<double>()[0], 0.1);
  EXPECT_TRUE(Matches(result.statuses().at(2), ErrorKind::kValue, "op 2 (reshape)"));
  EXPECT_EQ(session.Stats().at("live_handles"), 0);
}

}  // namespace
}  // namespace tensord::test
