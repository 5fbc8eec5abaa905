#include "tensord/batch.h"

#include <algorithm>

#include "client/cpp/batch_run.h"
#include "client/cpp/reject.h"
#include "client/cpp/wire.h"

namespace tensord {

Batch::Ref Batch::AddSlot(Slot slot) {
  slots_.push_back(std::move(slot));
  return {slots_.size() - 1};
}

size_t Batch::IndexOf(Ref value) const {
  if (value.index >= slots_.size()) client::Reject(ErrorKind::kOther, "the Ref is another batch's");
  return value.index;
}

Batch::Ref Batch::Input(Tensor tensor) { return AddSlot({.input = std::move(tensor)}); }
Batch::Ref Batch::Placeholder(TensorType type) { return AddSlot({.input = std::move(type)}); }

Batch::Ref Batch::Add(std::string op, std::vector<Argument> arguments, Attributes attributes) {
  return AddWithResults(1, std::move(op), std::move(arguments), std::move(attributes))[0];
}

std::vector<Batch::Ref> Batch::AddWithResults(size_t result_count, std::string op,
                                              std::vector<Argument> arguments,
                                              Attributes attributes) {
  std::vector<Ref> results;
  while (results.size() < result_count) results.push_back(AddSlot({}));
  ops_.push_back({std::move(op), std::move(arguments), std::move(attributes), results});
  return results;
}

void Batch::Fetch(Ref value) { slots_[IndexOf(value)].fetch = true; }
void Batch::Keep(Ref value) { slots_[IndexOf(value)].keep = true; }

void BatchResult::ThrowMissing(Batch::Ref value, const char* request) const {
  if (const auto error = errors_.find(value); error != errors_.end()) throw Error(error->second);
  client::Reject(ErrorKind::kOther, "the value is not in the result: call Batch::{} on it",
                 request);
}

const Array& BatchResult::array(Batch::Ref value) const {
  if (!arrays_.contains(value)) ThrowMissing(value, "Fetch");
  return arrays_.at(value);
}

const Tensor& BatchResult::tensor(Batch::Ref value) const {
  if (!tensors_.contains(value)) ThrowMissing(value, "Keep");
  return tensors_.at(value);
}

namespace client {
namespace {

// Protobuf needs UTF-8, and the daemon's stream would end on a message that does not parse.
const std::string& CheckName(const std::string& name) {
  if (std::ranges::any_of(name, [](unsigned char c) { return c >= 0x80; })) {
    Reject(ErrorKind::kOther, "{:?} is not ASCII, so it names no op or attribute", name);
  }
  return name;
}

}  // namespace

BatchRun::BatchRun(Core& core, const Batch& batch)
    : core_(core), batch_(batch), first_handle_(core_.ReserveHandles(batch.slots_.size())) {}

uint64_t BatchRun::HandleOf(Batch::Ref value) const {
  const auto* tensor = std::get_if<Tensor>(&batch_.slots_[batch_.IndexOf(value)].input);
  return tensor != nullptr ? core_.HandleOf(*tensor) : first_handle_ + value.index;
}

void BatchRun::Write(v1::Batch& message) const {
  for (const Batch::Op& op : batch_.ops_) {
    v1::Op& written = *message.add_ops();
    written.set_name(CheckName(op.name));
    for (const auto& attribute : op.attributes) CheckName(attribute.first);
    SetAttributes(op.attributes, written);
    for (const Batch::Argument& argument : op.arguments) {
      if (const auto* value = std::get_if<Batch::Ref>(&argument)) {
        written.add_operands()->set_handle(HandleOf(*value));
      } else {
        SetLiteral(std::get<Scalar>(argument), *written.add_operands());
      }
    }
    for (const Batch::Ref result : op.results) written.add_results(HandleOf(result));
  }
  for (size_t index = 0; index < batch_.slots_.size(); ++index) {
    const Batch::Slot& slot = batch_.slots_[index];
    const uint64_t handle = HandleOf({index});
    if (const auto* type = std::get_if<TensorType>(&slot.input)) {
      v1::Input& input = *message.add_inputs();
      input.set_handle(handle);
      SetType(*type, *input.mutable_tensor());
    }
    if (slot.fetch) {
      message.add_fetch(handle);
    } else if (slot.keep) {
      message.add_describe(handle);
    } else if (std::holds_alternative<std::monostate>(slot.input)) {
      message.add_release(handle);
    }
  }
}

Plan BatchRun::Explain(const WaitOptions& options) {
  v1::Batch message;
  Write(message);
  return core_.Explain(std::move(message), core_.DeadlineFor(options));
}

BatchResult BatchRun::Run(const WaitOptions& options) {
  const Deadline deadline = core_.DeadlineFor(options);
  const auto exchange = std::make_shared<Exchange>();
  Write(exchange->batch());
  if (exchange->batch().inputs_size() > 0) {
    Reject(ErrorKind::kOther, "a batch with a placeholder can be explained, but not run");
  }
  // Owned from here on, so that they are released however this ends. A fetched result must outlast
  // the batch too, since it may prove too large to come back in the answer.
  std::map<size_t, std::shared_ptr<Value>> made;
  for (size_t index = 0; index < batch_.slots_.size(); ++index) {
    const Batch::Slot& slot = batch_.slots_[index];
    if ((slot.fetch || slot.keep) && !std::holds_alternative<Tensor>(slot.input)) {
      made[index] = core_.Claim(HandleOf({index}));
    }
  }
  core_.Submit(exchange);
  const v1::BatchResult& answer = core_.Wait(*exchange, deadline);

  BatchResult result;
  result.statuses_.resize(batch_.ops_.size());
  for (const v1::Failure& failure : answer.failures()) {
    for (const uint32_t op : failure.ops()) {
      if (op >= result.statuses_.size()) ThrowMalformed("the failure of an op that was not sent");
      result.statuses_[op] = FromWire(failure.error());
    }
  }
  int next_fetched = 0;
  int next_described = exchange->batch().fetch_size();
  for (size_t index = 0; index < batch_.slots_.size(); ++index) {
    const Batch::Slot& slot = batch_.slots_[index];
    if (!slot.fetch && !slot.keep) continue;
    const Batch::Ref ref = {index};
    const v1::Output& output = answer.outputs(slot.fetch ? next_fetched++ : next_described++);
    if (output.has_error()) {
      result.errors_.emplace(ref, FromWire(output.error()));
      continue;
    }
    const TensorType type = output.has_tensor() ? TypeOf(output.tensor()) : TypeOf(output.type());
    if (slot.fetch) {
      Array& array = result.arrays_.emplace(ref, type).first->second;
      core_.Read(output, array.bytes(), deadline, options.progress);
    }
    if (!slot.keep) continue;
    if (const auto value = made.find(index); value != made.end()) {
      value->second->type = type;
      result.tensors_[ref] = Value::Wrap(value->second);
    } else {
      result.tensors_[ref] = std::get<Tensor>(slot.input);
    }
  }
  return result;
}

}  // namespace client
}  // namespace tensord
