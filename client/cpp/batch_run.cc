#include "client/cpp/batch_run.h"

#include <algorithm>

#include "client/cpp/reject.h"
#include "client/cpp/stream_state.h"
#include "client/cpp/text.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

const std::string& CheckName(const std::string& name) {
  if (!IsAscii(name)) {
    Reject(ErrorKind::kOther, "{:?} is not ASCII, so it names no op, attribute or device", name);
  }
  return name;
}

uint32_t StreamOf(const Core& core, const std::optional<Stream>& stream) {
  if (!stream) return core.current_stream();
  const StreamState& state = StreamState::Of(*stream);
  if (state.core.get() != &core) Reject(ErrorKind::kOther, "the stream belongs to another session");
  return state.number;
}

}  // namespace

BatchRun::BatchRun(Core& core, const Batch& batch)
    : core_(core),
      batch_(batch),
      stream_(StreamOf(core, batch.stream_)),
      first_handle_(core.handles().Reserve(batch.slots_.size())),
      devices_(batch.slots_.size()) {}

uint64_t BatchRun::HandleOf(Batch::Ref value) const {
  const auto* tensor = std::get_if<Tensor>(&batch_.slots_[batch_.IndexOf(value)].input);
  return tensor != nullptr ? core_.ValueOf(*tensor)->handle : first_handle_ + value.index;
}

std::string BatchRun::Resolve(const std::string& device) const {
  const std::string* known = core_.devices().Find(device);
  return known != nullptr ? *known : CheckName(device);
}

void BatchRun::Write(v1::Batch& message) {
  for (size_t index = 0; index < batch_.slots_.size(); ++index) {
    const Batch::Slot& slot = batch_.slots_[index];
    const uint64_t handle = HandleOf({index});
    const auto* tensor = std::get_if<Tensor>(&slot.input);
    if (tensor != nullptr) {
      devices_[index] = *named_.emplace_back(core_.ValueOf(*tensor))->device;
    } else if (const auto* input = std::get_if<Batch::Inline>(&slot.input)) {
      devices_[index] = Resolve(input->device);
      v1::Input& written = *message.add_inputs();
      SetInput(handle, input->type, devices_[index], written);
      if (input->array != nullptr) SetElements(input->array->bytes(), *written.mutable_tensor());
    } else if (std::holds_alternative<Batch::Formal>(slot.input)) {
      Reject(ErrorKind::kOther, "a batch with a parameter is for Session::Define");
    }
    if (slot.fetch) message.add_fetch(handle);
    if (slot.keep) message.add_describe(handle);
    if (!slot.fetch && !slot.keep && tensor == nullptr) message.add_release(handle);
  }
  for (const Batch::Op& op : batch_.ops_) WriteOp(op, message);
}

void BatchRun::WriteOp(const Batch::Op& op, v1::Batch& message) {
  v1::Op& written = *message.add_ops();
  written.set_name(CheckName(op.name));
  if (!op.device.empty()) written.set_device(Resolve(op.device));
  for (const auto& [name, attribute] : op.attributes) CheckName(name);
  SetAttributes(op.attributes, written);
  std::ranges::move(core_.ProgramsIn(op.attributes), std::back_inserter(named_));
  std::string device = written.device();
  for (const Batch::Argument& argument : op.arguments) {
    if (const auto* value = std::get_if<Batch::Ref>(&argument)) {
      written.add_operands()->set_handle(HandleOf(*value));
      if (device.empty()) device = devices_[value->index];
    } else {
      SetLiteral(std::get<Scalar>(argument), *written.add_operands());
    }
  }
  if (device.empty()) device = core_.devices().own();
  for (const Batch::Ref result : op.results) {
    written.add_results(HandleOf(result));
    devices_[result.index] = device;
  }
  if (core_.link().dtype != DType::kFloat32) ApplyDefaultDType(op, device, message);
}

// To the message's last op. A literal becomes an input, since another op would shift the statuses.
// A program has neither.
void BatchRun::ApplyDefaultDType(const Batch::Op& op, const std::string& device,
                                 v1::Batch& message) {
  v1::Op& written = *message.mutable_ops()->rbegin();
  if (const auto fallback = core_.rules().InexactFallback(op.name, op.attributes)) {
    return SetAttributes({{"dtype", core_.DefaultFor(*fallback)}}, written);
  }
  const TensorType unread;
  std::vector<OperandType> operands;
  for (const Batch::Argument& argument : op.arguments) {
    const auto* literal = std::get_if<Scalar>(&argument);
    operands.push_back(literal != nullptr ? *literal : OperandType(&unread));
  }
  if (const auto position = core_.rules().LoneInexact(op.name, operands, op.attributes)) {
    const uint64_t handle = core_.handles().Reserve(1);
    const DType dtype = core_.DefaultFor(TypeOf(operands[*position]).dtype);
    const Scalar& number = std::get<Scalar>(operands[*position]);
    written.mutable_operands(*position)->set_handle(handle);
    if (in_program_) {
      v1::Op& full = *message.add_ops();
      full.set_name("full");
      full.add_results(handle);
      SetAttributes({{"shape", Shape{}}, {"fill_value", number}, {"dtype", dtype}}, full);
      message.mutable_ops()->SwapElements(message.ops_size() - 2, message.ops_size() - 1);
    } else {
      v1::Input& input = *message.add_inputs();
      SetInput(handle, {dtype}, device, input);
      SetElement(number, *input.mutable_tensor());
      message.add_release(handle);
    }
  }
}

Plan BatchRun::Explain(const WaitOptions& options) {
  v1::Batch message;
  Write(message);
  return core_.Explain(std::move(message), core_.recorder().Prepare(stream_, named_), options);
}

Program BatchRun::Define(const std::vector<Batch::Ref>& results, std::string_view name) {
  v1::Program program;
  SetName(name, program);
  for (size_t index = 0; index < batch_.slots_.size(); ++index) {
    const Batch::Slot& slot = batch_.slots_[index];
    if (const auto* formal = std::get_if<Batch::Formal>(&slot.input)) {
      v1::Parameter& parameter = *program.add_parameters();
      parameter.set_handle(HandleOf({index}));
      SetName(formal->name, parameter);
      if (formal->type) SetType(*formal->type, *parameter.mutable_type());
    } else if (!std::holds_alternative<std::monostate>(slot.input)) {
      Reject(ErrorKind::kOther, "{}: has an input, but sees only its parameters", program.name());
    }
  }
  in_program_ = true;
  v1::Batch body;
  for (const Batch::Op& op : batch_.ops_) WriteOp(op, body);
  program.mutable_ops()->Swap(body.mutable_ops());
  for (const Batch::Ref result : results) program.add_results(HandleOf(result));
  return core_.programs().Store(std::move(program), std::move(named_));
}

BatchResult BatchRun::Run(const WaitOptions& options) {
  Link& link = core_.link();
  const Deadline deadline = link.DeadlineFor(options.timeout);
  const auto exchange = std::make_shared<Exchange>();
  Write(exchange->batch());
  exchange->batch().set_progress(options.on_loop != nullptr);
  // gRPC would end the call over it, and with that the session.
  constexpr size_t kEnvelopeBytes = 32;
  const size_t size = exchange->request.ByteSizeLong() + kEnvelopeBytes;
  if (size > link.limits().max_message_bytes()) {
    ThrowExhausted("the batch takes {} bytes; the limit is {}", size,
                   link.limits().max_message_bytes());
  }
  for (size_t index = 0; index < batch_.slots_.size(); ++index) {
    const Batch::Slot& slot = batch_.slots_[index];
    const auto* input = std::get_if<Batch::Inline>(&slot.input);
    if (input != nullptr && input->array == nullptr) {
      Reject(ErrorKind::kOther, "a batch with a placeholder can be explained, but not run");
    }
    // Owned from here on, so that they are released however this ends. A fetched result must
    // outlast the batch too, since it may prove too large to come back in the answer.
    if ((slot.fetch || slot.keep) && !std::holds_alternative<Tensor>(slot.input)) {
      made_[index] =
          std::make_shared<Value>(core_, HandleOf({index}), TensorType{}, core_.devices().own());
    }
  }
  Recorder& recorder = core_.recorder();
  const Frontier batches = recorder.Submit(stream_, exchange, named_);
  ++link.round_trips;
  recorder.Await(batches, deadline, options.on_loop);
  recorder.ReportLostWork(batches);
  return Collect(exchange->result(), batches, deadline, options.progress);
}

BatchResult BatchRun::Collect(const v1::BatchResult& answer, const Frontier& batches,
                              Deadline deadline, const Progress& progress) {
  BatchResult result;
  result.statuses_.resize(batch_.ops_.size());
  for (const v1::Failure& failure : answer.failures()) {
    for (const uint32_t op : failure.ops()) {
      if (op >= result.statuses_.size()) ThrowMalformed("the failure of an op that was not sent");
      result.statuses_[op] = FromWire(failure.error());
    }
  }

  // The outputs of `fetch` come first, and then those of `describe`.
  auto next = answer.outputs().begin();
  const auto for_each_output = [&](bool Batch::Slot::*wanted, const auto& take) {
    for (size_t index = 0; index < batch_.slots_.size(); ++index) {
      if (!(batch_.slots_[index].*wanted)) continue;
      const v1::Output& output = *next++;
      if (output.has_error()) {
        result.errors_.emplace(Batch::Ref{index}, FromWire(output.error()));
      } else {
        take(Batch::Ref{index}, output);
      }
    }
  };
  for_each_output(&Batch::Slot::fetch, [&](Batch::Ref ref, const v1::Output& output) {
    Array& array = result.arrays_.emplace(ref, TypeOf(output)).first->second;
    core_.transfers().Read(HandleOf(ref), &output, array.bytes(), deadline, progress);
  });
  const auto origin = std::make_shared<Origin>(stream_, /*sent=*/true, batches);
  for_each_output(&Batch::Slot::keep, [&](Batch::Ref ref, const v1::Output& output) {
    if (const auto* tensor = std::get_if<Tensor>(&batch_.slots_[ref.index].input)) {
      result.tensors_[ref] = *tensor;
      return;
    }
    const std::shared_ptr<Value>& value = made_.at(ref.index);
    value->type = TypeOf(output.type());
    value->device = &core_.devices().Get(output.device());
    value->origin = origin;
    result.tensors_[ref] = Value::Wrap(value);
  });
  return result;
}

}  // namespace tensord::client
