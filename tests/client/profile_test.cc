#include <nlohmann/json.hpp>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

TEST(ProfileTest, HasTheKernelsBetweenItsStartAndItsStop) {
  const DaemonProcess daemon;
  Session session(daemon.connect());
  const Tensor before = Sin(session.Upload(Floats{1, 2}));
  session.StartProfile();
  const Tensor during = Cos(before);
  const nlohmann::json trace = nlohmann::json::parse(session.StopProfile());
  std::vector<std::string> kernels;
  for (const nlohmann::json& event : trace["traceEvents"]) {
    if (event.value("cat", "") == "kernel") kernels.push_back(event["name"]);
  }
  EXPECT_EQ(kernels, std::vector<std::string>{"cos"});
  EXPECT_ERROR(session.StopProfile(), ErrorCode::kFailedPrecondition, "not being profiled");
}

}  // namespace
}  // namespace tensord::test
