// The runtime with no RPC layer, where sanitizers see all of it.
#include "server/runtime/runtime.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <future>
#include <map>
#include <thread>

#include "kernels/cpu/device.h"
#include "tests/server/faulty_device.h"
#include "tests/server/random_program.h"

namespace tensord::runtime {
namespace {

using graph::Literal;
constexpr int64_t kPlenty = int64_t{1} << 32;
constexpr uint64_t kPrograms = 200;

std::unique_ptr<Runtime> MakeRuntime(int threads, int64_t memory = kPlenty) {
  auto workers = std::make_unique<kernels::ThreadPool>(threads);
  Hardware hardware;
  hardware.devices.push_back({kernels::cpu::CreateDevice(*workers), memory});
  return std::make_unique<Runtime>(Runtime::Options{std::chrono::hours(1), 100}, std::move(workers),
                                   std::move(hardware));
}

absl::StatusOr<BatchResult> Execute(Session& session, Batch batch,
                                    std::optional<kernels::Fence> cancel = std::nullopt) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<BatchResult>>>();
  auto future = promise->get_future();
  session.Execute(std::move(batch),
                  [promise](auto result) { promise->set_value(std::move(result)); },
                  {std::move(cancel)});
  return future.get();
}

// A NaN's sign and payload, and the sign of a zero that ties in min or max, are unspecified.
std::string Canonical(BatchResult::Elements elements) {
  ir::Dispatch(PartOf(elements.type.dtype), [&]<typename T>(T element) {
    for (size_t at = 0; at < elements.data.size(); at += sizeof element) {
      std::memcpy(&element, &elements.data[at], sizeof element);
      const auto value = ir::Convert<double>(element);
      if (std::isnan(value)) std::memset(&elements.data[at], 0xff, sizeof element);
      if (value == 0) std::memset(&elements.data[at], 0, sizeof element);
    }
  });
  return ir::ToString(elements.type) + elements.data;
}

// What a program's fetches gave, by batch and handle.
struct Trace {
  std::map<std::pair<int, Handle>, std::string> fetched;
  // An update was lost to a lack of memory, so later values may differ.
  int first_lost_update = INT32_MAX;
  int out_of_memory = 0;
};

Trace RunProgram(Runtime& runtime, uint64_t seed, bool optimize) {
  const std::shared_ptr<Session> session = runtime.OpenAnonymous(runtime.Enrol("test", {}));
  Trace trace;
  int index = 0;
  for (Batch& batch : test::RandomProgram(seed)) {
    batch.optimize = optimize;
    BatchResult result = *Execute(*session, std::move(batch));
    for (const BatchResult::Failure& failure : result.failures) {
      if (!absl::IsResourceExhausted(failure.cause->status)) continue;
      ++trace.out_of_memory;
      trace.first_lost_update =
          std::min(trace.first_lost_update, failure.update_lost ? index : INT32_MAX);
    }
    for (auto& [handle, value, device] : result.outputs) {
      if (auto* elements = std::get_if<BatchResult::Elements>(&value)) {
        trace.fetched[{index, handle}] = Canonical(std::move(*elements));
      } else if (const auto* cause = std::get_if<CausePtr>(&value)) {
        if (!absl::IsResourceExhausted((*cause)->status)) trace.fetched[{index, handle}] = "failed";
      }
    }
    ++index;
  }
  EXPECT_EQ(session->account().Get(Counter::kLiveBytes), 0);
  EXPECT_EQ(session->account().Get(Counter::kLiveHandles), 0);
  return trace;
}

void ExpectAgrees(const Trace& trace, const Trace& reference) {
  for (const auto& [where, value] : trace.fetched) {
    if (where.first >= trace.first_lost_update) break;
    ASSERT_TRUE(value == reference.fetched.at(where))
        << "batch " << where.first << ", handle " << where.second;
  }
}

TEST(RandomPrograms, FusionAndThreadsChangeNothing) {
  const auto fused = MakeRuntime(3);
  const auto plain = MakeRuntime(1);
  for (uint64_t seed = 0; seed < kPrograms; ++seed) {
    SCOPED_TRACE(seed);
    const Trace trace = RunProgram(*fused, seed, true);
    const Trace reference = RunProgram(*plain, seed, false);
    ASSERT_EQ(trace.fetched.size(), reference.fetched.size());
    ExpectAgrees(trace, reference);
  }
  EXPECT_LT(fused->stats()["kernel_launches"], plain->stats()["kernel_launches"] / 2);
}

TEST(RandomPrograms, WhatSurvivesALackOfMemoryIsRight) {
  const auto roomy = MakeRuntime(1);
  int out_of_memory = 0;
  for (uint64_t seed = 0; seed < kPrograms; ++seed) {
    SCOPED_TRACE(seed);
    const Trace trace = RunProgram(*MakeRuntime(1, 512 << (seed % 8)), seed, true);
    ExpectAgrees(trace, RunProgram(*roomy, seed, true));
    out_of_memory += trace.out_of_memory;
  }
  EXPECT_GT(out_of_memory, 100);
}

TEST(RandomPrograms, SessionsSideBySideDoNotMeet) {
  const auto runtime = MakeRuntime(3);
  const auto run = [&](uint64_t seed) { return RunProgram(*runtime, seed, true); };
  std::vector<std::future<Trace>> traces;
  traces.reserve(24);
  for (uint64_t seed = 0; seed < 24; ++seed)
    traces.push_back(std::async(std::launch::async, run, seed / 2));
  for (uint64_t seed = 0; seed < 24; ++seed) ExpectAgrees(traces[seed].get(), run(seed / 2));
}

Batch::Op Ones(Handle result, int64_t side) {
  return {.name = "ones", .attributes = {{"shape", ir::Dims{side, side}}}, .results = {result}};
}

Batch::Op Update(Handle from, Handle to) {
  const Literal zero(int64_t{0});
  return {.name = "slice_update",
          .operands = {from, Literal(5.0), zero, zero},
          .attributes = {{"sizes", ir::Dims{1, 1}}},
          .results = {to},
          .replace = true};
}

TEST(Session, ClosingEndsItsWorkAndFreesItsTensors) {
  const auto runtime = MakeRuntime(2);
  Tenant& tenant = runtime->Enrol("test", {});
  const std::string id = runtime->Open(tenant, {})->id;
  const std::shared_ptr<Session> session = runtime->Hold(tenant, id)->session;
  ASSERT_TRUE(Execute(*session, {.ops = {Ones(1, 512)}}).ok());
  // Far more work than the test has time for.
  Batch endless;
  for (Handle handle = 1; handle < 60'000; ++handle) {
    endless.ops.push_back(
        {.name = "matmul", .operands = {handle, handle}, .results = {handle + 1}});
    endless.release.push_back(handle);
  }
  auto running = std::async(std::launch::async, [&] { return Execute(*session, endless); });
  while (session->account().Get(Counter::kKernelLaunches) < 3) std::this_thread::yield();

  std::promise<absl::Status> closed;
  runtime->Close(tenant, id, [&](absl::Status status) { closed.set_value(std::move(status)); });
  EXPECT_TRUE(closed.get_future().get().ok());
  EXPECT_EQ(running.get().status(), SessionLost());
  EXPECT_EQ(runtime->stats()["live_bytes"], 0);
  EXPECT_EQ(Execute(*session, {}).status(), SessionLost());
}

TEST(Session, CancellingStopsAKernelThatWouldRunForDays) {
  const auto runtime = MakeRuntime(1);
  const auto session = runtime->OpenAnonymous(runtime->Enrol("test", {}));
  const Batch batch = {
      .ops = {Ones(1, 1 << 24), {.name = "sum", .operands = {Handle{1}}, .results = {2}}},
      .release = {1}};
  const kernels::Fence cancel = kernels::Fence::Pending();
  auto running = std::async(std::launch::async, [&] { return Execute(*session, batch, cancel); });
  while (session->account().Get(Counter::kKernelLaunches) == 0) std::this_thread::yield();
  cancel.Signal();
  EXPECT_EQ(running.get()->failures.at(0).cause->status.code(), absl::StatusCode::kCancelled);
}

TEST(Session, AnUpdateWithNoRoomKeepsTheOldValue) {
  const auto runtime = MakeRuntime(1, 6 << 10);
  const auto session = runtime->OpenAnonymous(runtime->Enrol("test", {}));
  ASSERT_TRUE(Execute(*session, {.ops = {Ones(1, 32)}}).ok());
  const auto first_element = [](const BatchResult& result) {
    float value = 0;
    std::memcpy(&value, std::get<BatchResult::Elements>(result.outputs[0].value).data.data(), 4);
    return value;
  };

  // Handle 1 lives on, so this needs a copy.
  BatchResult result =
      *Execute(*session, {.ops = {Update(1, 2)}, .outputs = {{2, Batch::Want::kElements}}});
  EXPECT_TRUE(result.failures.at(0).update_lost);
  EXPECT_EQ(first_element(result), 1);

  result = *Execute(
      *session,
      {.ops = {Update(2, 3)}, .outputs = {{3, Batch::Want::kElements}}, .release = {1, 2}});
  EXPECT_TRUE(result.failures.empty());
  EXPECT_EQ(first_element(result), 5);
}

TEST(Session, AfterAFailedFenceNoResultIsTrusted) {
  auto workers = std::make_unique<kernels::ThreadPool>(1);
  auto owned = std::make_unique<test::FaultyDevice>(*workers);
  test::FaultyDevice& device = *owned;
  Hardware hardware;
  hardware.devices.push_back({std::move(owned), kPlenty});
  Runtime runtime({}, std::move(workers), std::move(hardware));
  const auto session = runtime.OpenAnonymous(runtime.Enrol("test", {}));
  ASSERT_TRUE(Execute(*session, {.ops = {Ones(1, 4), Ones(2, 5)}}).ok());

  // It writes in place, so the old value may be gone too.
  device.fence_status = absl::InternalError("the launch failed");
  BatchResult result = *Execute(*session, {.ops = {Update(1, 3)}, .release = {1}});
  EXPECT_TRUE(result.failures.at(0).update_lost);
  device.fence_status = absl::OkStatus();
  result = *Execute(*session, {.outputs = {{3}, {2}}});
  EXPECT_TRUE(absl::IsInternal(std::get<CausePtr>(result.outputs[0].value)->status));
  EXPECT_TRUE(std::holds_alternative<ir::TensorType>(result.outputs[1].value));

  // If it is the inputs that fail, nothing has been written.
  device.write_status = absl::InternalError("the copy failed");
  result = *Execute(
      *session,
      {.inputs = {{4, {ir::DType::kUInt8, {1}}, "x"}}, .ops = {Update(2, 5)}, .release = {2}});
  EXPECT_TRUE(result.failures.back().update_lost);
  result = *Execute(*session, {.outputs = {{4}, {5}}});
  EXPECT_TRUE(absl::IsInternal(std::get<CausePtr>(result.outputs[0].value)->status));
  EXPECT_TRUE(std::holds_alternative<ir::TensorType>(result.outputs[1].value));
}

}  // namespace
}  // namespace tensord::runtime
