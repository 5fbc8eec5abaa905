#include "server/ops/program.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/graph/error.h"

namespace tensord::ops {
namespace {

using graph::ErrorKind;
using graph::Reject;
using graph::Values;

uint64_t NextIdentity() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

class Numbering {
 public:
  void Define(Handle handle) {
    if (!numbers_.emplace(handle, numbers_.size()).second) {
      Reject(ErrorKind::kValue, "handle {} is defined twice", handle);
    }
  }

  void Use(Handle& handle) const {
    const auto found = numbers_.find(handle);
    if (found == numbers_.end()) {
      Reject(
          ErrorKind::kValue,
          "handle {} is neither a parameter nor an earlier result; a program sees no other tensor",
          handle);
    }
    handle = found->second;
  }

  void Rename(Statement& statement) {
    for (auto& operand : statement.operands) {
      if (auto* handle = std::get_if<Handle>(&operand)) Use(*handle);
    }
    for (const Handle result : statement.results) Define(result);
  }

 private:
  absl::flat_hash_map<Handle, size_t> numbers_;
};

absl::StatusOr<std::optional<graph::DeviceId>> DeviceNamed(const graph::Graph& graph,
                                                           const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name == "auto") return graph.settings.automatic;
  const auto devices = graph.settings.devices;
  const auto found = std::ranges::find(devices, name, &graph::DeviceTraits::name);
  if (found != devices.end()) return found - devices.begin();
  return graph::MakeError(ErrorKind::kValue, "there is no device " + graph::Quote(name));
}

}  // namespace

int64_t Program::Text::bytes() const {
  size_t total = sizeof(Program) + name.size() + results.size() * sizeof(Handle);
  for (const Parameter& parameter : parameters) total += sizeof parameter + parameter.name.size();
  for (const Statement& statement : statements) total += BytesOf(statement);
  return static_cast<int64_t>(total);
}

Program::Program(Text text) : text_(std::move(text)), identity_(NextIdentity()) {
  flaw_ = Check();
  // Or a chain of flawed programs could grow too long to destroy by recursion.
  if (!flaw_.ok()) text_.statements.clear();
}

absl::Status Program::Check() {
  Numbering numbering;
  absl::Status status = text_.malformed;
  status.Update(graph::Catch([&] {
    for (const Parameter& parameter : text_.parameters) numbering.Define(parameter.handle);
  }));
  for (size_t i = 0; i < text_.statements.size() && status.ok(); ++i) {
    Statement& statement = text_.statements[i];
    for (const auto& [name, attribute] : statement.attributes) {
      const auto* named = std::get_if<NamedProgram>(&attribute);
      // As it is, so that the message stays short however long the chain.
      if (named && named->program && !named->program->flaw_.ok()) return named->program->flaw_;
    }
    status = Inspect(statement);
    status.Update(graph::Catch([&] { numbering.Rename(statement); }));
    if (!status.ok()) status = Blame(statement, i, status);
  }
  status.Update(graph::Catch([&] {
    for (Handle& result : text_.results) numbering.Use(result);
    if (status.ok() && text_.batching) CheckBatching();
  }));
  return status.ok() ? status : graph::WithContext(status, title());
}

absl::Status Program::Inspect(const Statement& statement) {
  const auto op = Resolve(statement);
  if (!op.ok()) return op.status();
  ops_.push_back(*op);
  const Signature& signature = (*op)->signature;
  bool random = !signature.runs_programs() &&
                std::ranges::count(signature.attributes, "seed", &AttributeSpec::name) > 0;
  bool seeded = false;
  for (const auto& [name, attribute] : statement.attributes) {
    seeded = seeded || name == "seed";
    if (const auto* named = std::get_if<NamedProgram>(&attribute)) {
      random = random || named->program->draws_;
      depth_ = std::max(depth_, named->program->depth_ + 1);
    }
  }
  draws_ = draws_ || (random && !seeded);
  if (depth_ <= kMaxProgramDepth) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("programs are nested {} deep; the limit is {}", depth_, kMaxProgramDepth));
}

void Program::CheckBatching() const {
  const size_t count = text_.batching->parameters;
  if (count == 0 || count > text_.parameters.size()) {
    Reject(ErrorKind::kValue, "a batch axis needs 1 to {} parameters that have it, but got {}",
           text_.parameters.size(), count);
  }
  if (draws_) Reject(ErrorKind::kValue, "it draws random numbers, so it cannot have a batch axis");
  for (size_t i = 0; i < count; ++i) {
    const std::optional<ir::TensorType>& type = text_.parameters[i].type;
    if (!type) Reject(ErrorKind::kType, "{} needs a type, for its batch axis", ParameterTitle(i));
    CheckBatchAxis(ParameterTitle(i), *type);
  }
}

void Program::CheckBatchAxis(const std::string& what, const ir::TensorType& type) const {
  const size_t axis = text_.batching->axis;
  if (axis < type.shape.size() && type.shape[axis] == 1) return;
  Reject(ErrorKind::kValue, "{} is {} for one entry, but needs a side of 1 on the batch axis, {}",
         what, ir::ToString(type), axis);
}

std::string Program::title() const {
  return text_.name.empty() ? "the program" : "program " + graph::Quote(text_.name);
}

std::string Program::ParameterTitle(size_t position) const {
  const std::string& name = text_.parameters[position].name;
  return name.empty() ? fmt::format("argument {}", position)
                      : fmt::format("argument {} ({})", position, graph::Quote(name));
}

void Program::RejectFlaw() const {
  if (!flaw_.ok()) throw graph::Rejection{flaw_};
}

size_t Program::result_count() const {
  RejectFlaw();
  return text_.results.size();
}

void Program::CheckArity(const Values& arguments) const {
  RejectFlaw();
  if (arguments.size() == text_.parameters.size()) return;
  Reject(ErrorKind::kType, "{} takes {} arguments, but got {}", title(), text_.parameters.size(),
         arguments.size());
}

void Program::CheckArgument(size_t position, const ir::TensorType& given,
                            const ir::TensorType& wanted) const {
  if (given == wanted) return;
  Reject(given.dtype == wanted.dtype ? ErrorKind::kValue : ErrorKind::kType,
         "{} of {} must be {}, but got {}", ParameterTitle(position), title(), ir::ToString(wanted),
         ir::ToString(given));
}

void Program::CheckArguments(const Values& arguments) const {
  CheckArity(arguments);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const auto& type = text_.parameters[i].type) CheckArgument(i, arguments[i].type(), *type);
  }
}

int64_t Program::CountEntries(const Values& arguments) const {
  CheckArity(arguments);
  const auto [axis, count] = *text_.batching;
  const int64_t entries = axis < arguments[0].shape().size() ? arguments[0].shape()[axis] : 1;
  for (size_t i = 0; i < count; ++i) {
    ir::TensorType wanted = *text_.parameters[i].type;
    wanted.shape[axis] = entries;
    CheckArgument(i, arguments[i].type(), wanted);
  }
  return entries;
}

Values Program::Apply(graph::Graph& graph, const Values& arguments,
                      std::optional<graph::Value> key) const {
  CheckArguments(arguments);
  Values values = arguments;
  for (size_t i = 0; i < text_.statements.size(); ++i) {
    // An op may add no node, and calls multiply.
    graph.spent += 1 + std::ssize(text_.statements[i].operands);
    graph.CheckRoom();
    if (const absl::Status status =
            Add(i, graph, {.key = key, .position = i, .in_program = true}, values);
        !status.ok()) {
      throw graph::Rejection{graph::WithContext(Blame(text_.statements[i], i, status), title())};
    }
  }
  Values results;
  for (const Handle result : text_.results) results.push_back(values[result]);
  for (size_t i = 0; i < results.size() && text_.batching; ++i) {
    CheckBatchAxis(fmt::format("result {} of {}", i, title()), results[i].type());
  }
  graph.spent += std::ssize(results);
  return results;
}

absl::Status Program::Add(size_t position, graph::Graph& graph, const Surroundings& surroundings,
                          Values& values) const {
  const Statement& statement = text_.statements[position];
  absl::InlinedVector<Operand, 4> operands;
  for (const auto& operand : statement.operands) {
    const auto* handle = std::get_if<Handle>(&operand);
    operands.push_back(handle ? Operand(values[*handle]) : std::get<graph::Literal>(operand));
  }
  const auto named = DeviceNamed(graph, statement.device);
  if (!named.ok()) return named.status();
  const graph::Detour own_device(graph, graph.target);
  absl::Status status = Place(graph, operands, *named, graph.target.device, 0);
  if (!status.ok()) return status;

  const auto lowered = ops_[position]->Lower(graph, operands, statement.attributes, surroundings);
  if (!lowered.ok()) return lowered.status();
  if (lowered->waits) {
    return graph::MakeError(ErrorKind::kValue,
                            "has a shape that depends on data, which no program may; use where");
  }
  values.insert(values.end(), lowered->values.begin(), lowered->values.end());
  return CheckResultCount(statement, lowered->values.size());
}

}  // namespace tensord::ops
