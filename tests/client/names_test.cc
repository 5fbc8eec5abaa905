#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

TEST(NamesTest, ATensorAndAProgramOutliveTheirSessionAndTheDaemon) {
  const ScratchDirectory state;
  const DaemonOptions options = {.flags = {"--state-dir", state.path().string()}};
  {
    const DaemonProcess daemon(options);
    Session session(daemon.connect());
    const Tensor weights = session.Upload(Floats{1, 2, 3}) * 2;
    EXPECT_EQ(session.Publish("weights", weights, {.persist = true}).bytes, 12);
    const auto scale = [&](const std::vector<Tensor>& in) {
      return std::vector{in[0] * weights, Sum(in[0])};
    };
    session.PublishProgram("scale", scale, {weights}, {.persist = true});
    session.Publish("passing", weights);
  }
  const DaemonProcess daemon(options);
  Session session(daemon.connect());
  const std::vector<NameInfo> names = session.Names();
  ASSERT_EQ(names.size(), 2);
  EXPECT_EQ(names[0].program->bound, 1);
  EXPECT_EQ(names[1].tensor, (TensorType{DType::kFloat32, {3}}));

  const Tensor weights = session.Lookup("weights");
  const PublishedProgram scale = session.LookupProgram("scale");
  session.Unpublish("weights");
  Daemon(daemon.connect()).Unpublish("scale");
  const std::vector<Tensor> results = scale({weights + 1});
  EXPECT_EQ(results[0].ToVector<float>(), (Floats{6, 20, 42}));
  EXPECT_EQ(results[1].ToVector<float>(), Floats{15});
  EXPECT_ERROR(scale({results[1]}), ErrorKind::kValue, "must be float32[3]");
}

TEST(NamesTest, AProgramWithABatchAxisTakesAnyNumberOfEntries) {
  const DaemonProcess daemon;
  Session session(daemon.connect());
  const Tensor rows = Reshape(session.Upload(Floats{1, 2, 3, 4, 5, 6}), {3, 2});
  const auto centre = [](const auto& in) { return std::vector{in[0] - Sum(in[0])}; };
  const NameInfo info = session.PublishProgram("centre", centre, {rows}, {.batch_axis = 0});
  EXPECT_EQ(info.program->parameters[0], (TensorType{DType::kFloat32, {1, 2}}));

  const PublishedProgram program = session.LookupProgram("centre");
  const Tensor result = program({rows})[0];
  EXPECT_EQ(result.shape(), rows.shape());
  EXPECT_EQ(result.ToVector<float>(), (Floats{-2, -1, -4, -3, -6, -5}));
  EXPECT_ERROR(program({Reshape(rows, {2, 3})}), ErrorKind::kValue, "must be float32[2,2]");
  EXPECT_ERROR(session.Publish("x", rows, {.batch_axis = 0}), ErrorKind::kType, "only a program");
}

TEST(NamesTest, AWrongNameIsAnErrorAndTheSessionGoesOn) {
  const DaemonProcess daemon;
  Session session(daemon.connect());
  const Tensor x = session.Upload(Floats{1, 2});
  session.Publish("x", x);
  EXPECT_ERROR(session.Lookup("y"), ErrorCode::kNotFound, "nothing is published as \"y\"");
  EXPECT_ERROR(session.Lookup("x", "bob"), ErrorCode::kNotFound, "\"bob\" shares nothing");
  EXPECT_ERROR(session.Unpublish("y"), ErrorCode::kNotFound, "nothing is published");
  EXPECT_ERROR(session.LookupProgram("x"), ErrorKind::kType, "is a tensor");
  EXPECT_ERROR(session.Publish("\xff", x), ErrorKind::kValue, "UTF-8");
  EXPECT_ERROR(session.Publish("", x), ErrorCode::kInvalidArgument, "1 to 255 bytes");
  EXPECT_EQ(session.Lookup("x").ToVector<float>(), (Floats{1, 2}));
}

}  // namespace
}  // namespace tensord::test
