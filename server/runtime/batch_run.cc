#include "server/runtime/batch_run.h"

#include <utility>

#include "server/runtime/transfer.h"
#include "server/runtime/verdicts.h"

namespace tensord::runtime {
namespace {

absl::StatusOr<Tensor> Store(Lane& lane, const Batch::Input& input) {
  auto writer = TensorWriter::Start(lane, input.type);
  if (!writer.ok()) return writer.status();
  const absl::Status status = writer->Append(std::as_bytes(std::span(input.data)));
  if (!status.ok()) return status;
  return std::move(*writer).Finish();
}

}  // namespace

absl::Status BatchRun::Start(Interruption interruption) {
  auto lowering = Lower(batch_, handles_);
  if (!lowering.ok()) return lowering.status();
  lowering_ = *std::move(lowering);
  auto executable =
      lane_.engine.Prepare(lowering_.graph, lowering_.results, batch_.optimize, *lane_.account);
  if (!executable.ok()) return executable.status();

  // From here the execution may be a buffer's only holder, and so free to overwrite it.
  int64_t released = 0;
  for (const Handle handle : batch_.release) released += handles_.erase(handle);
  lane_.account->Add(Counter::kLiveHandles, -released);
  execution_.emplace(lane_, *std::move(executable), TakeInputs(), lowering_.graph.scalars(),
                     std::move(interruption));
  return absl::OkStatus();
}

std::vector<Storage> BatchRun::TakeInputs() {
  std::vector<Storage> storage(lowering_.inputs.size());
  for (size_t slot = 0; slot < storage.size(); ++slot) {
    Lowering::Input& input = lowering_.inputs[slot];
    if (auto* resident = std::get_if<Storage>(&input.source)) {
      storage[slot] = std::move(*resident);
    } else if (auto tensor = Store(lane_, *std::get<const Batch::Input*>(input.source));
               tensor.ok()) {
      storage[slot] = std::move(tensor->storage);
    } else {
      input_faults_.emplace_back(input.node, tensor.status());
    }
  }
  return storage;
}

Tensor BatchRun::ResultTensor(const Binding& binding, size_t result) const {
  const plan::View& view = execution_->plan().results[result];
  return {lowering_.graph[std::get<graph::NodeId>(binding)].type, view.strides,
          execution_->Locate(view)};
}

BatchResult BatchRun::Finish() {
  std::vector<Execution::Fault> faults = execution_->Finish();
  faults.insert(faults.end(), input_faults_.begin(), input_faults_.end());
  const Verdicts verdicts(batch_, lowering_, execution_->plan(), faults);

  for (const auto& [handle, binding, position] : lowering_.kept) {
    const CausePtr cause = verdicts.Of(binding);
    handles_.emplace(handle, cause ? Entry(cause) : Entry(ResultTensor(binding, position)));
  }

  BatchResult result = {.failures = verdicts.Failures()};
  for (size_t i = 0; i < lowering_.outputs.size(); ++i) {
    const Lowering::Output& output = lowering_.outputs[i];
    auto& value = result.outputs.emplace_back(BatchResult::Output{batch_.outputs[i].handle}).value;
    if (CausePtr cause = verdicts.Of(output.binding)) {
      value = std::move(cause);
    } else if (Tensor tensor = ResultTensor(output.binding, output.result); tensor.storage.buffer) {
      value = std::move(tensor);
    } else {
      value = verdicts.unreadable();
    }
  }
  ReadOutputs(result);

  Account& account = *lane_.account;
  account.Add(Counter::kLiveHandles, std::ssize(lowering_.kept));
  account.Add(Counter::kOps, std::ssize(batch_.ops));
  for (const auto& failure : result.failures)
    account.Add(Counter::kFailedOps, std::ssize(failure.ops));
  return result;
}

// Turns the output tensors into what was wanted of them.
void BatchRun::ReadOutputs(BatchResult& result) {
  absl::Status status;
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    auto& value = result.outputs[i].value;
    const Batch::Want want = lowering_.outputs[i].want;
    if (!std::holds_alternative<Tensor>(value) || want == Batch::Want::kTensor) continue;
    const Tensor tensor = std::get<Tensor>(std::move(value));
    if (want == Batch::Want::kType) {
      value = tensor.type;
      continue;
    }
    value = BatchResult::Elements{tensor.type, std::string(tensor.type.bytes(), '\0')};
    const std::span data(std::get<BatchResult::Elements>(value).data);
    status.Update(ReadTensor(lane_, tensor, 0, std::as_writable_bytes(data)));
  }
  status.Update(lane_.stream->Submit().Wait());
  if (status.ok()) return;
  for (auto& output : result.outputs) output.value = std::make_shared<Cause>(Cause{status});
}

}  // namespace tensord::runtime
