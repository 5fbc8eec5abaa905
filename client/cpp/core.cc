#include "client/cpp/core.h"

#include <algorithm>

#include "client/cpp/readback.h"
#include "client/cpp/reject.h"
#include "client/cpp/stream_state.h"
#include "client/cpp/trace.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

std::vector<OperandType> TypesOf(std::span<const Operand> operands) {
  std::vector<OperandType> types;
  types.reserve(operands.size());
  for (const Operand& operand : operands) {
    const Tensor* tensor = operand.tensor();
    types.push_back(tensor != nullptr ? OperandType(&tensor->known_type()) : *operand.literal());
  }
  return types;
}

// The daemon runs the steps of an automaton or a circuit as a loop, which reports no scalars.
LoopReports LoopsOf(std::string_view op) {
  if (op != "run_automaton" && op != "run_circuit") return {};
  return {std::vector<std::string>()};
}

}  // namespace

Core::Core(const ConnectOptions& connect, const SessionOptions& options)
    : link_(connect, options, Config::Load()),
      devices_(link_.opened),
      types_(link_, After(connect.connect_timeout)),
      recorder_(link_, handles_),
      transfers_(link_, recorder_) {}

void Core::Close() noexcept {
  if (closed_.exchange(true)) return;
  recorder_.Close();
  programs_.Clear();
  link_.CloseSession();
  transfers_.Close();
}

uint32_t Core::current_stream() const { return StreamState::Current(*this); }

DType Core::DefaultFor(DType fallback) const {
  if (!IsComplex(fallback)) return link_.dtype;
  return link_.dtype == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

const std::shared_ptr<const Value>& Core::Own(const Tensor& tensor) const {
  const std::shared_ptr<const Value>& value = Value::Share(tensor);
  if (value->core.get() != this) {
    Reject(ErrorKind::kOther, "{} belongs to another session: download it, and upload it to this",
           ToString(value->known_type()));
  }
  return value;
}

const std::shared_ptr<const Value>& Core::ValueOf(const Tensor& tensor) const {
  const std::shared_ptr<const Value>& value = Own(tensor);
  if (value->trace != nullptr) Trace::RejectUse(*value);
  return value;
}

Recorder::Operands Core::ProgramsIn(const Attributes& attributes) const {
  Recorder::Operands programs;
  for (const auto& [name, attribute] : attributes) {
    const auto* program = std::get_if<Program>(&attribute);
    if (program != nullptr && programs.emplace_back(Value::Share(*program))->core.get() != this) {
      Reject(ErrorKind::kOther, "the program in {:?} belongs to another session", name);
    }
  }
  return programs;
}

// The daemon would refuse the whole batch, with every other op in it.
void Core::RequireOperandLimit(std::string_view name, size_t count) const {
  if (const size_t limit = link_.limits().max_operands_per_op(); count > limit) {
    Reject(ErrorKind::kValue, "{}: got {} operands; the limit is {}", name, count, limit);
  }
}

const std::string& Core::Place(std::string_view name, std::span<const Operand> operands,
                               std::string_view device) const {
  if (!device.empty()) return devices_.Get(device);
  const Value* first = nullptr;
  for (const Operand& operand : operands) {
    if (operand.tensor() == nullptr) continue;
    const Value& value = *Own(*operand.tensor());
    if (first == nullptr || *first->device == kAuto) first = &value;
    if (CanMeet(*value.device, *first->device)) continue;
    Reject(ErrorKind::kValue,
           "{}: {} is on {} but {} is on {}; move one, as with ToDevice(x, {:?})", name,
           ToString(first->known_type()), *first->device, ToString(value.known_type()),
           *value.device, *first->device);
  }
  return first != nullptr ? *first->device : devices_.own();
}

std::shared_ptr<Value> Core::NewValue(TensorType type, const std::string& device) {
  return std::make_shared<Value>(*this, handles_.Reserve(1), std::move(type), device);
}

Tensor Core::Materialize(const Scalar& number, const std::string& device) {
  const DType dtype = DefaultFor(TypeOf(OperandType(number)).dtype);
  if (Trace::Current() != nullptr) {
    return Record("full", {}, {{"shape", Shape{}}, {"fill_value", number}, {"dtype", dtype}},
                  device)[0];
  }
  const std::shared_ptr<Value> value = NewValue({dtype}, device);
  auto input = std::make_unique<v1::Input>();
  SetInput(value->handle, value->type, device, *input);
  SetElement(number, *input->mutable_tensor());
  recorder_.Add(current_stream(), std::move(input), value);
  return Value::Wrap(value);
}

void Core::LearnSides(std::span<const Operand> operands) {
  std::vector<Tensor> unknown;
  for (const Operand& operand : operands) {
    const Tensor* tensor = operand.tensor();
    if (tensor != nullptr && tensor->known_type().has_unknown_side()) unknown.push_back(*tensor);
  }
  if (!unknown.empty()) {
    Readback(*this, std::move(unknown), Readback::Want::kStatus, Readback::Waiter::kCaller, {})
        .Check();
  }
}

std::vector<Tensor> Core::Record(std::string_view name, std::span<const Operand> operands,
                                 const Attributes& attributes, std::string_view device,
                                 size_t replace) {
  RequireOperandLimit(name, operands.size());
  const std::string& place = Place(name, operands, device);
  if (const Tensor* old = replace > 0 ? operands[0].tensor() : nullptr;
      old != nullptr && old->device() != place) {
    // Said outright, since a program's ops replace nothing.
    return Record(name, operands, attributes, old->device(), replace);
  }
  if (Trace::Current() != nullptr) LearnSides(operands);
  const std::vector<OperandType> operand_types = TypesOf(operands);
  if (link_.dtype != DType::kFloat32) {
    if (const auto fallback = rules().InexactFallback(name, attributes)) {
      Attributes named = attributes;
      named.emplace("dtype", DefaultFor(*fallback));
      return Record(name, operands, named, device, replace);
    }
    if (const auto position = rules().LoneInexact(name, operand_types, attributes)) {
      std::vector<Operand> typed(operands.begin(), operands.end());
      typed[*position] = Materialize(*operands[*position].literal(), place);
      return Record(name, typed, attributes, device, replace);
    }
  }

  auto types = rules().Apply(name, operand_types, attributes);
  if (!types) {
    LearnSides(operands);
    types = types_.Infer(name, TypesOf(operands), attributes);
  }
  std::vector<PlacedType> results;
  results.reserve(types->size());
  for (TensorType& type : *types) results.push_back({std::move(type), &place});
  // In a program, an op with no tensor would run wherever the program's arguments are.
  const bool pinned = !device.empty() || (Trace::Current() != nullptr &&
                                          std::ranges::none_of(operands, &Operand::tensor));
  return Emit({name, operands, attributes, pinned ? std::string_view(place) : device, replace},
              std::move(results),
              {.draws = rules().LacksSeed(name, attributes), .loops = LoopsOf(name)});
}

std::vector<Tensor> Core::Emit(const Invocation& invocation, std::vector<PlacedType> results,
                               const Effects& effects) {
  const auto& [name, operands, attributes, device, replace] = invocation;
  RequireOperandLimit(name, operands.size());
  auto op = std::make_unique<v1::Op>();
  op->set_name(name.data(), name.size());
  if (!device.empty()) op->set_device(device.data(), device.size());
  SetAttributes(attributes, *op);
  Trace* const trace = Trace::Current();
  Recorder::Operands read = ProgramsIn(attributes);
  read.reserve(read.size() + operands.size());
  for (const Operand& operand : operands) {
    if (const Tensor* tensor = operand.tensor()) {
      op->add_operands()->set_handle(trace != nullptr
                                         ? trace->HandleOf(*tensor)
                                         : read.emplace_back(ValueOf(*tensor))->handle);
    } else {
      SetLiteral(*operand.literal(), *op->add_operands());
    }
  }
  if (trace != nullptr) {
    return trace->Add(*this, std::move(op), std::move(read), std::move(results), effects);
  }

  op->set_replace(replace);
  if (effects.draws) SetAttributes({{"seed", generator_.Next()}}, *op);
  std::vector<std::shared_ptr<Value>> made;
  for (PlacedType& result : results) {
    op->add_results(made.emplace_back(NewValue(std::move(result.type), *result.device))->handle);
  }
  recorder_.Add(current_stream(), std::move(op), std::move(read), made, effects.loops);

  std::vector<Tensor> tensors;
  tensors.reserve(made.size());
  for (std::shared_ptr<Value>& value : made) tensors.push_back(Value::Wrap(std::move(value)));
  return tensors;
}

Tensor Core::Upload(TensorType type, std::span<const std::byte> bytes,
                    const UploadOptions& options) {
  RequireBytes(type, bytes.size());
  const std::shared_ptr<Value> value = NewValue(std::move(type), devices_.Get(options.device));
  transfers_.Upload(current_stream(), value, bytes, options);
  return Value::Wrap(value);
}

Tensor Core::UploadAsync(uint32_t stream, Array array, const UploadOptions& options) {
  if (array.bytes().data() == nullptr) Reject(ErrorKind::kOther, "the array was moved from");
  const std::shared_ptr<Value> value = NewValue(array.type(), devices_.Get(options.device));
  transfers_.UploadAsync(stream, value, std::move(array), options);
  return Value::Wrap(value);
}

void Core::Sync(std::optional<uint32_t> stream, const WaitOptions& options) {
  const Deadline deadline = link_.DeadlineFor(options.timeout);
  const std::vector<uint32_t> streams = stream ? std::vector{*stream} : transfers_.AllStreams();
  const Frontier batches = stream ? recorder_.Flush(*stream) : recorder_.FlushAll();
  ++link_.round_trips;
  transfers_.Await(streams, deadline);
  recorder_.Await(batches, deadline, options.on_loop);
  link_.fate.Check();
  recorder_.ReportLostWork(batches);
  for (const uint32_t each : streams) transfers_.ReportFailure(each);
}

Plan Core::Explain(v1::Batch batch, const Frontier& follows, const WaitOptions& options) {
  const Deadline deadline = link_.DeadlineFor(options.timeout);
  v1::ExplainRequest request;
  request.set_session(link_.id());
  *request.mutable_batch() = std::move(batch);
  request.mutable_batch()->set_unoptimized(link_.options.unoptimized);
  link_.round_trips += recorder_.Answered(follows) ? 1 : 2;
  recorder_.Await(follows, deadline, options.on_loop);
  const auto response = link_.Call<v1::ExplainResponse>("Explain", request, deadline);
  return {response.text(), response.graphviz()};
}

Statistics Core::Stats(const WaitOptions& options, bool reset) {
  const Deadline deadline = link_.DeadlineFor(options.timeout);
  recorder_.Await(recorder_.FlushAll(), deadline, options.on_loop);
  v1::GetStatsRequest request;
  request.set_session(link_.id());
  request.set_reset(reset);
  Statistics stats = FromWire(link_.Call<v1::GetStatsResponse>("GetStats", request, deadline));
  const auto read = [&](std::atomic<uint64_t>& count) {
    return reset ? count.exchange(0) : count.load();
  };
  stats["round_trips"] = read(link_.round_trips);
  stats["bytes_uploaded"] = read(transfers_.bytes_uploaded());
  stats["bytes_downloaded"] = read(transfers_.bytes_downloaded());
  return stats;
}

}  // namespace tensord::client
