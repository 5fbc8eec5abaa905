#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "kernels/ir/layout.h"
#include "server/graph/graph.h"
#include "server/runtime/buffer.h"

namespace tensord::runtime {

// A place in a buffer, counted in elements.
struct Storage {
  std::shared_ptr<Buffer> buffer;
  int64_t offset = 0;
};

// Immutable while anything else holds its buffer.
struct Tensor {
  int64_t first_byte() const { return storage.offset * SizeOf(type.dtype); }

  ir::TensorType type;
  ir::Strides strides;
  Storage storage;
  // As its client knows it. The bytes may be on the host meanwhile.
  graph::DeviceId device = 0;
};

// The first thing that went wrong. Everything that it spoils shares it.
struct Cause {
  absl::Status status;
  uint64_t sequence = 0;
  std::optional<int> op;
};
using CausePtr = std::shared_ptr<const Cause>;

inline CausePtr MakeCause(absl::Status status, uint64_t sequence = 0, std::optional<int> op = {}) {
  return std::make_shared<Cause>(Cause{std::move(status), sequence, op});
}

using Handle = uint64_t;
using Entry = std::variant<Tensor, CausePtr>;

}  // namespace tensord::runtime
