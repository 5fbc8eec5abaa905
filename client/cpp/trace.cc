#include "client/cpp/trace.h"

#include <algorithm>

#include "client/cpp/reject.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

thread_local Trace* innermost_trace = nullptr;

std::string NameOf(std::string_view what, const std::source_location& place) {
  const std::string_view path = place.file_name();
  return fmt::format("{} at {}:{}", what, path.substr(path.rfind('/') + 1), place.line());
}

PlacedType PlacedTypeOf(const Tensor& tensor) { return {tensor.type(), &tensor.device()}; }

Tensor On(const std::string& device, const Tensor& tensor) {
  return tensor.device() == device ? tensor : Call("to_device", {tensor}, {}, device)[0];
}

void AddMove(uint64_t from, uint64_t to, std::string_view device, v1::Program& program) {
  v1::Op& op = *program.add_ops();
  op.set_name("to_device");
  op.set_device(device.data(), device.size());
  op.add_operands()->set_handle(from);
  op.add_results(to);
}

}  // namespace

std::vector<Tensor> Traced::Record(const Invocation& invocation,
                                   std::vector<PlacedType> types) const {
  Core& core = *Value::Of(program).core;
  const std::span<const Operand> operands = invocation.operands;
  const std::string& home = core.Place(name, operands);
  const auto is_home = [&](const Operand& x) { return x.tensor()->device() == home; };
  if (std::ranges::all_of(operands, is_home)) {
    return core.Emit(invocation, std::move(types), effects);
  }

  std::vector<Operand> moved;
  moved.reserve(operands.size());
  for (const Operand& operand : operands) moved.emplace_back(On(home, *operand.tensor()));
  Invocation at_home = invocation;
  at_home.operands = moved;
  std::vector<PlacedType> types_at_home = types;
  for (PlacedType& type : types_at_home) type.device = &home;
  std::vector<Tensor> results = core.Emit(at_home, std::move(types_at_home), effects);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = On(*types[i].device, results[i]);
    if (i >= invocation.replace || is_home(operands[i])) continue;
    // So that the old value stays if the way back fails.
    Tensor next = std::exchange(results[i], *operands[i].tensor());
    Overwrite(results[i], std::move(next));
  }
  return results;
}

Trace::Trace(std::string_view what, const std::source_location& place)
    : name_(std::make_shared<const std::string>(NameOf(what, place))),
      outer_(innermost_trace),
      depth_(outer_ != nullptr ? outer_->depth_ + 1 : 1) {
  SetName(name(), message_);
  if (outer_ != nullptr && outer_->core_ != nullptr) Bind(*outer_->core_);
}

Trace* Trace::Current() { return innermost_trace; }

void Trace::Forbid(std::string_view action) {
  if (innermost_trace == nullptr) return;
  Reject(ErrorKind::kOther, "{}: cannot {} while it is traced; do that before, or after",
         innermost_trace->name(), action);
}

void Trace::RejectUse(const Value& value) {
  for (const Trace* trace = innermost_trace; trace != nullptr; trace = trace->outer_) {
    if (trace->name_ != value.trace) continue;
    Reject(ErrorKind::kOther,
           "{}: cannot read {} while it is traced, since its ops run later: return the tensor, "
           "choose with Where, or Report it",
           *value.trace, ToString(value.type));
  }
  Reject(ErrorKind::kOther, "{} was made while {} was traced, and means nothing outside of that",
         ToString(value.type), *value.trace);
}

void Trace::Bind(Core& core) {
  if (core_.get() == &core) return;
  if (core_ != nullptr) Reject(ErrorKind::kOther, "{}: uses two sessions", name());
  if (const uint32_t limit = core.link().limits().max_program_depth(); depth_ > limit) {
    Reject(ErrorKind::kValue, "{}: programs may be nested {} deep, and this one lies deeper",
           name(), limit);
  }
  core_ = core.shared_from_this();
}

Tensor Trace::NewValue(PlacedType type) {
  auto value =
      std::make_shared<Value>(*core_, next_handle_++, std::move(type.type), *type.device, name_);
  values_.push_back(value);
  return Value::Wrap(std::move(value));
}

// It has the next handle.
void Trace::AddParameter(std::string_view name, const PlacedType& type) {
  v1::Parameter& parameter = *message_.add_parameters();
  parameter.set_handle(next_handle_);
  SetName(name, parameter);
  SetType(type.type, *parameter.mutable_type());
  parameter_devices_[next_handle_] = *type.device;
}

Tensor Trace::Substitute(const Leaf& leaf, TensorType type) {
  Bind(*Value::Of(*leaf.tensor).core);
  PlacedType placed = {std::move(type), &leaf.tensor->device()};
  AddParameter(leaf.path, placed);
  return std::exchange(*leaf.tensor, NewValue(std::move(placed)));
}

void Trace::Reorder(std::span<const size_t> order) {
  const auto parameters = message_.parameters();
  for (size_t i = 0; i < order.size(); ++i) *message_.mutable_parameters(i) = parameters[order[i]];
}

void Trace::MarkBatchAxis(uint32_t axis) {
  message_.mutable_batching()->set_axis(axis);
  message_.mutable_batching()->set_parameters(message_.parameters_size());
}

void Trace::RunIn(Trace* trace, const std::function<void()>& function) {
  struct Scope {
    ~Scope() { innermost_trace = outer; }
    Trace* outer;
  } const scope{std::exchange(innermost_trace, trace)};
  function();
}

uint64_t Trace::HandleOf(const Tensor& tensor) {
  const Value& value = Value::Of(tensor);
  if (value.trace == name_) return value.handle;
  if (const auto known = captured_handles_.find(&value); known != captured_handles_.end()) {
    return known->second;
  }
  const Trace* maker = outer_;
  while (maker != nullptr && maker->name_ != value.trace) maker = maker->outer_;
  if (value.trace != nullptr && maker == nullptr) RejectUse(value);
  Bind(*value.core);
  AddParameter("a captured tensor", PlacedTypeOf(tensor));
  captured_.push_back(tensor);
  return captured_handles_[&value] = next_handle_++;
}

std::vector<Tensor> Trace::Add(Core& core, std::unique_ptr<v1::Op> op, Recorder::Operands programs,
                               std::vector<PlacedType> results, const Effects& effects) {
  Bind(core);
  std::vector<Tensor> tensors;
  for (PlacedType& result : results) {
    if (result.type.has_unknown_side()) {
      Reject(ErrorKind::kValue, "{}: {} gives {}, but no shape in a program may depend on data",
             name(), op->name(), ToString(result.type));
    }
    op->add_results(next_handle_);
    tensors.push_back(NewValue(std::move(result)));
  }
  message_.mutable_ops()->AddAllocated(op.release());
  std::ranges::move(programs, std::back_inserter(programs_));
  effects_.draws = effects_.draws || effects.draws;
  effects_.loops.insert(effects.loops.begin(), effects.loops.end());
  return tensors;
}

void Trace::Report(const std::string& name, const Tensor& scalar) {
  reported_.insert_or_assign(name, Reported{HandleOf(scalar), PlacedTypeOf(scalar)});
}

void Trace::AddResult(const Tensor& tensor) {
  message_.add_results(HandleOf(tensor));
  results_.push_back(PlacedTypeOf(tensor));
}

void Trace::Vacate(std::span<const Leaf> leaves) {
  if (leaves.empty()) return;
  const Tensor blank =
      Value::Wrap(std::make_shared<Value>(*core_, 0, TensorType{}, core_->devices().own(), name_));
  for (const Leaf& leaf : leaves) *leaf.tensor = blank;
}

Traced Trace::Finish() {
  for (const auto& weak : values_) {
    const auto value = weak.lock();
    if (value == nullptr) continue;
    Reject(ErrorKind::kOther,
           "{}: keeps {} in a variable that it captures, which a program cannot write: make that "
           "part of the state, or a reference parameter",
           name(), ToString(value->type));
  }
  if (core_ == nullptr) Reject(ErrorKind::kValue, "{}: gives no tensor, and writes none", name());
  Traced traced = {.name = name(),
                   .captured = std::move(captured_),
                   .results = std::move(results_),
                   .effects = std::move(effects_)};
  for (const auto& [label, scalar] : reported_) {
    message_.add_results(scalar.handle);
    traced.reported.push_back(label);
    traced.reported_types.push_back(scalar.type);
  }
  MoveAtEdges();
  traced.program = core_->programs().Store(std::move(message_), std::move(programs_));
  return traced;
}

void Trace::MoveAtEdges() {
  const auto is_auto = [](const auto& parameter) { return parameter.second == kAuto; };
  const auto pinned = std::ranges::find_if_not(parameter_devices_, is_auto);
  if (pinned == parameter_devices_.end() || std::ranges::none_of(parameter_devices_, is_auto)) {
    return;
  }
  google::protobuf::RepeatedPtrField<v1::Op> body;
  body.Swap(message_.mutable_ops());
  for (v1::Parameter& parameter : *message_.mutable_parameters()) {
    if (parameter_devices_.at(parameter.handle()) != kAuto) continue;
    AddMove(next_handle_, parameter.handle(), kAuto, message_);
    parameter.set_handle(next_handle_++);
  }
  message_.mutable_ops()->MergeFrom(body);
  for (uint64_t& result : *message_.mutable_results()) {
    AddMove(result, next_handle_, pinned->second, message_);
    result = next_handle_++;
  }
}

void Trace::RequireSameOutline(const Outline& before, const Outline& after) const {
  const auto describe = [](const Outline& outline) {
    std::map<std::string, std::string> parts(outline.settings.begin(), outline.settings.end());
    for (const Leaf& leaf : outline.leaves) parts[leaf.path] = "a tensor";
    return parts;
  };
  if (before.settings == after.settings &&
      std::ranges::equal(before.leaves, after.leaves, {}, &Leaf::path, &Leaf::path)) {
    return;
  }
  const auto was = describe(before);
  const auto is = describe(after);
  const auto [old_part, new_part] = std::ranges::mismatch(was, is);
  const bool old_first =
      old_part != was.end() && (new_part == is.end() || old_part->first <= new_part->first);
  if (!old_first && new_part == is.end()) {
    Reject(ErrorKind::kValue, "{}: changes the order of a tree's tensors", name());
  }
  const std::string& path = old_first ? old_part->first : new_part->first;
  const auto at = [&](const auto& parts) {
    return parts.contains(path) ? parts.at(path) : "nothing";
  };
  Reject(ErrorKind::kValue, "{}: changes {} from {} to {}, but a program can only change tensors",
         name(), path, at(was), at(is));
}

void Trace::RequireSameType(const std::string& path, const Tensor& before,
                            const Tensor& after) const {
  if (before.type() != after.type()) {
    Reject(before.shape() != after.shape() ? ErrorKind::kValue : ErrorKind::kType,
           "{}: changes {} from {} to {}, but a loop's state must keep its types", name(), path,
           ToString(before.type()), ToString(after.type()));
  }
  if (!CanMeet(before.device(), after.device())) {
    Reject(ErrorKind::kValue, "{}: moves {} from {} to {}, but a loop's state must stay", name(),
           path, before.device(), after.device());
  }
}

void Overwrite(Tensor& variable, Tensor value) {
  // A program fails as a whole, so nothing in it needs a guard.
  if (Trace::Current() == nullptr && variable.type() == value.type() &&
      variable.device() == value.device()) {
    variable.Assign({}, std::move(value));
  } else {
    variable = std::move(value);
  }
}

}  // namespace tensord::client
