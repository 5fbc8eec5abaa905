// Batches from the wire to their kernels, and programs as they are read from a state file.
#include <google/protobuf/text_format.h>

#include <chrono>
#include <future>
#include <memory>
#include <utility>

#include "kernels/cpu/device.h"
#include "kernels/ir/check.h"
#include "server/rpc/catalog.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/program_codec.h"
#include "server/runtime/runtime.h"
#include "tensord/v1/service.pb.h"
#include "tests/fuzz/targets.h"

namespace tensord::fuzz {
namespace {

// Handles 1 to 5: a matrix, indices, a mask, bytes, and a grid of 2 by 2.
constexpr char kInputs[] = R"(
  inputs { handle: 1 tensor { dtype: DTYPE_FLOAT32 shape: [2, 2]
                              data: "\0\0\x80\x40\0\0\0\x40\0\0\0\x40\0\0\0\x40" } }
  inputs { handle: 2 tensor { dtype: DTYPE_INT8 shape: [2] data: "\1\0" } }
  inputs { handle: 3 tensor { dtype: DTYPE_BOOL shape: [2, 2] data: "\1\0\1\1" } }
  inputs { handle: 4 tensor { dtype: DTYPE_UINT8 shape: [1, 2, 2] data: "\3\1\0\0" } }
  ops { name: "grid_from_tensor" operands { handle: 4 } results: 5 }
)";
constexpr char kPrograms[] = R"(
  programs { handle: 6 parameters { handle: 1 type { dtype: DTYPE_FLOAT32 shape: [2, 2] } }
             ops { name: "tanh" operands { handle: 1 } results: 2 } results: 2 }
  programs { handle: 7 parameters { handle: 1 type { dtype: DTYPE_FLOAT32 shape: [2, 2] } }
             ops { name: "loop" operands { handle: 1 } results: 2
                   attributes { key: "body" value { program: 6 } }
                   attributes { key: "count" value { int_value: 3 } } }
             ops { name: "sum" operands { handle: 2 } results: 3 } results: 3 }
)";

v1::Batch FromText(const std::string& text) {
  v1::Batch batch;
  TENSORD_CHECK(google::protobuf::TextFormat::ParseFromString(text, &batch));
  return batch;
}

v1::Op PlausibleOp(const v1::OpInfo& info) {
  v1::Op op;
  op.set_name(info.name());
  for (const v1::OperandInfo& spec : info.operands()) {
    v1::Operand& operand = *op.add_operands();
    operand.set_handle(info.family() == "mem" ? 4 : 1);
    if (spec.kind() == v1::OPERAND_KIND_INDEX) operand.set_handle(2);
    if (spec.kind() == v1::OPERAND_KIND_MASK) operand.set_handle(3);
    if (spec.kind() == v1::OPERAND_KIND_ITEMS) operand.set_handle(5);
    if (spec.kind() == v1::OPERAND_KIND_POSITION) operand.set_int_value(0);
  }
  for (const v1::AttributeInfo& spec : info.attributes()) {
    if (!spec.required()) continue;
    v1::Attribute& attribute = (*op.mutable_attributes())[spec.name()];
    attribute.set_int_value(1);
    if (spec.kind() == v1::ATTRIBUTE_KIND_DTYPE) attribute.set_dtype(v1::DTYPE_INT16);
    if (spec.kind() == v1::ATTRIBUTE_KIND_CHOICE) attribute.set_choice(spec.choices(0));
    if (spec.kind() == v1::ATTRIBUTE_KIND_TEXT) attribute.set_choice("f(float32[]) -> int8[]");
    if (spec.kind() == v1::ATTRIBUTE_KIND_PROGRAM) attribute.set_program(7);
  }
  const uint32_t results =
      info.result_count() > 0 ? info.result_count() : 1 + (info.name() == "value_and_grad");
  for (uint32_t i = 0; i < results; ++i) op.add_results(8 + i);
  return op;
}

std::vector<std::string> BatchSeeds() {
  std::vector<std::string> seeds;
  for (const v1::OpInfo& info : rpc::Catalog().ops()) {
    v1::Batch batch =
        FromText(std::string(kInputs) + (info.family() == "programs" ? kPrograms : ""));
    *batch.add_ops() = PlausibleOp(info);
    batch.add_fetch(8);
    seeds.push_back(batch.SerializeAsString());
  }
  return seeds;
}

runtime::Runtime& SharedRuntime() {
  static runtime::Runtime* const kRuntime = [] {
    auto workers = std::make_unique<kernels::ThreadPool>(2);
    runtime::Hardware hardware;
    hardware.devices.push_back({kernels::cpu::CreateDevice(*workers), 4 << 20});
    return new runtime::Runtime({std::chrono::hours(1), 1}, std::move(workers),
                                std::move(hardware));
  }();
  return *kRuntime;
}

// No limit on memory stops an endless loop, so work that takes long is cancelled, and must end.
absl::StatusOr<runtime::BatchResult> ExecuteBriefly(runtime::Session& session,
                                                    runtime::Batch batch) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<runtime::BatchResult>>>();
  auto result = promise->get_future();
  const kernels::Fence cancelled = kernels::Fence::Pending();
  session.Execute(std::move(batch),
                  [promise](auto outcome) { promise->set_value(std::move(outcome)); }, {cancelled});
  if (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
    cancelled.Signal();
  return result.get();
}

bool RunBatch(const std::string& input) {
  v1::Batch message;
  if (!message.ParseFromString(input)) return false;
  auto batch = rpc::Decode(message, rpc::Elements::kRequired);
  if (!batch.ok()) return false;
  runtime::Runtime& runtime = SharedRuntime();
  const auto session = runtime.OpenAnonymous(runtime.Enrol("fuzz", {}));
  session->Explain(*batch, [](const auto& /*explanation*/) {});
  auto result = ExecuteBriefly(*session, *std::move(batch));
  std::promise<void> closed;
  session->Close([&] { closed.set_value(); });
  closed.get_future().wait();
  TENSORD_CHECK(session->account().Get(runtime::Counter::kLiveBytes) == 0);
  if (!result.ok()) return false;

  v1::BatchResult answer;
  rpc::Encode(*std::move(result), message.fetch_values(), answer);
  TENSORD_CHECK(v1::BatchResult().ParseFromString(answer.SerializeAsString()));
  for (const v1::Failure& failure : answer.failures()) {
    TENSORD_CHECK(failure.error().code() != static_cast<int>(absl::StatusCode::kInternal));
  }
  return answer.failures().empty();
}

bool ReadProgram(const std::string& input) {
  runtime::Bundle bundle;
  names::Version version;
  return rpc::WireProgramCodec().read(input, bundle).ok() &&
         names::InferSignature(bundle, version).ok();
}

constexpr Target kBatchTargets[] = {
    {"batch", BatchSeeds, RunBatch, MutateBatch},
    {"program", [] { return std::vector{FromText(kPrograms).SerializeAsString()}; }, ReadProgram,
     MutateBatch},
};

}  // namespace

std::span<const Target> BatchTargets() { return kBatchTargets; }

}  // namespace tensord::fuzz
