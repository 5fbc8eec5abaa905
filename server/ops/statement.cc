#include "server/ops/statement.h"

#include "absl/strings/strip.h"
#include "server/graph/compute.h"
#include "server/graph/error.h"

namespace tensord::ops {

using graph::ErrorKind;

absl::StatusOr<const RegisteredOp*> Resolve(const Statement& statement) {
  auto registered = FindOp(statement.name);
  if (!registered.ok()) return registered;
  if (!statement.malformed.ok()) return statement.malformed;
  if (statement.replace == 0) return registered;
  const Signature& signature = (*registered)->signature;
  if (!signature.is_update() && !signature.runs_programs()) {
    return graph::MakeError(ErrorKind::kType, "is not an update, so it cannot replace a value");
  }
  return registered;
}

absl::Status Blame(const Statement& statement, size_t position, const absl::Status& status) {
  const std::string name = PrintableName(statement);
  // A fault in a subgraph names the op that it came from, which may be this one.
  absl::Status cause(status.code(), absl::StripPrefix(status.message(), name + ": "));
  status.ForEachPayload([&](auto key, const absl::Cord& value) { cause.SetPayload(key, value); });
  return graph::WithContext(cause, fmt::format("op {} ({})", position, name));
}

size_t BytesOf(const Statement& statement) {
  size_t bytes = sizeof statement + statement.name.size() + statement.device.size() +
                 statement.operands.size() * sizeof statement.operands[0] +
                 statement.results.size() * sizeof(Handle);
  for (const auto& entry : statement.attributes) {
    bytes += sizeof entry + entry.first.size();
    if (const auto* list = std::get_if<ir::Dims>(&entry.second)) bytes += 8 * list->size();
    if (const auto* choice = std::get_if<std::string>(&entry.second)) bytes += choice->size();
  }
  return bytes;
}

std::string PrintableName(const Statement& statement) {
  return FindOp(statement.name).ok() ? statement.name : graph::Quote(statement.name);
}

absl::Status CheckResultCount(const Statement& statement, size_t count) {
  if (statement.results.size() == count) return absl::OkStatus();
  return graph::MakeError(
      ErrorKind::kType, fmt::format("needs a handle for each of its {} results, but got {}", count,
                                    statement.results.size()));
}

absl::Status Place(graph::Graph& graph, std::span<Operand> operands,
                   std::optional<graph::DeviceId> named, graph::DeviceId home, uint32_t replace) {
  const auto devices = graph.settings.devices;
  std::optional<graph::DeviceId> device = named;
  bool settled = named.has_value();
  for (size_t i = 0; i < operands.size() && !settled; ++i) {
    const auto* value = std::get_if<graph::Value>(&operands[i]);
    if (value == nullptr) continue;
    settled = i < replace || !devices[value->node().device].is_automatic;
    if (settled || !device) device = value->node().device;
  }
  graph.target = {device.value_or(home)};
  for (size_t i = 0; i < operands.size(); ++i) {
    auto* value = std::get_if<graph::Value>(&operands[i]);
    if (value == nullptr || value->node().device == *device) continue;
    const graph::DeviceTraits& own = devices[value->node().device];
    // An update that fails must leave its value where it was.
    if (i < replace || !(named || own.is_automatic || graph.traits().is_automatic)) {
      return graph::MakeError(
          ErrorKind::kValue,
          fmt::format("runs on {}, but operand {} is on {}; move one with to_device",
                      graph.traits().name, i, own.name));
    }
    *value = graph::Transfer(*value);
  }
  return absl::OkStatus();
}

}  // namespace tensord::ops
