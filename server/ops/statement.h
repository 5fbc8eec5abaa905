// One op of a batch or a program, as a client wrote it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "server/ops/registry.h"

namespace tensord::ops {

using Handle = uint64_t;

struct Statement {
  std::string name;
  absl::InlinedVector<std::variant<Handle, graph::Literal>, 2> operands;
  Attributes attributes;
  absl::InlinedVector<Handle, 2> results;
  // So many first results stand for as many first operands, and are those if it fails.
  uint32_t replace = 0;
  std::string device;
  // Why it could not be read.
  absl::Status malformed;
};

// The memory that it takes.
size_t BytesOf(const Statement& statement);
// The registry's entry for one that is well formed.
absl::StatusOr<const RegisteredOp*> Resolve(const Statement& statement);
// Puts its position and its name, as a message may show that, before the error.
absl::Status Blame(const Statement& statement, size_t position, const absl::Status& status);
std::string PrintableName(const Statement& statement);
absl::Status CheckResultCount(const Statement& statement, size_t count);

// Aims the graph at the op's device, and brings the operands there. That is the one `named`, or
// else its operands', or else `home`. Automatic operands yield to others, unless they are replaced.
absl::Status Place(graph::Graph& graph, std::span<Operand> operands,
                   std::optional<graph::DeviceId> named, graph::DeviceId home, uint32_t replace);

}  // namespace tensord::ops
