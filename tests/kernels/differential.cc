#include "tests/kernels/differential.h"

#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "kernels/cpu/device.h"
#include "kernels/cuda/device.h"
#include "kernels/vulkan/device.h"

namespace tensord::test {
namespace {

template <typename T>
testing::AssertionResult AgreeAs(const Outcome& actual, const Outcome& expected, double tolerance) {
  for (size_t at = 0; at < expected.output.size(); at += sizeof(T)) {
    if (std::memcmp(&actual.output[at], &expected.output[at], sizeof(T)) == 0) continue;
    const auto read = [at](const Outcome& outcome) {
      T value;
      std::memcpy(&value, &outcome.output[at], sizeof(T));
      return ir::Convert<double>(value);
    };
    const double got = read(actual);
    const double wanted = read(expected);
    if (std::isnan(got) && std::isnan(wanted)) continue;
    if (std::abs(got - wanted) < tolerance * (1 + std::abs(wanted))) continue;
    return testing::AssertionFailure()
           << "element " << at / sizeof(T) << " is " << got << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Agree(const Job& job, const Outcome& actual, const Outcome& expected) {
  if (actual.output.size() != expected.output.size()) {
    return testing::AssertionFailure() << "the outputs differ in size";
  }
  return ir::Dispatch(PartOf(job.OutputType()),
                      [&]<typename T>(T) { return AgreeAs<T>(actual, expected, job.tolerance); });
}

std::unique_ptr<kernels::Device> OpenGpu() {
  const auto no_cache = std::make_shared<kernels::DiskCache>("", 0);
#ifdef TENSORD_HAS_CUDA
  if (!OnVulkan()) return kernels::cuda::FindDevices(no_cache).value().front().open().value();
#endif
  // Never freed, since unloading the driver would leave its own globals looking like leaks.
  static const auto* const kOffers = new auto(kernels::vulkan::FindDevices(no_cache).value());
  return kOffers->front().open().value();
}

// What a validation layer says goes there.
std::ostringstream& Log() {
  static std::ostringstream log;
  return log;
}

}  // namespace

bool OnVulkan() {
  const char* name = std::getenv("BACK_END");
  return name != nullptr && std::string_view(name) == "vulkan";
}

void DifferentialTest::SetUpTestSuite() {
  pool_ = std::make_unique<kernels::ThreadPool>(1);
  cpu_.emplace(kernels::cpu::CreateDevice(*pool_));
  spdlog::default_logger()->sinks() = {std::make_shared<spdlog::sinks::ostream_sink_mt>(Log())};
  gpu_.emplace(OpenGpu());
}

void DifferentialTest::TearDownTestSuite() {
  gpu_.reset();
  cpu_.reset();
  pool_.reset();
  EXPECT_EQ(Log().str(), "");
}

void DifferentialTest::Check(const Job& job) { CheckGpu(job, cpu_->Run(job).value()); }

void DifferentialTest::CheckGpu(const Job& job, const Outcome& expected) {
  if (!gpu().info().gaps.Find(job.kernel, job.parameters).empty()) return;
  SCOPED_TRACE(job.Describe());
  const absl::StatusOr<Outcome> actual = gpu_->Run(job);
  ASSERT_TRUE(actual.ok()) << actual.status();
  EXPECT_TRUE(Agree(job, *actual, expected));
  for (size_t i = 0; i < expected.error_slots.size(); ++i) {
    EXPECT_EQ(actual->error_slots[i] != 0, expected.error_slots[i] != 0);
  }
}

void DifferentialTest::Check(const Job& job, const Bytes& expected) {
  CheckGpu(job, {expected});
  EXPECT_TRUE(Agree(job, cpu_->Run(job).value(), {expected})) << "on the CPU: " << job.Describe();
}

}  // namespace tensord::test
