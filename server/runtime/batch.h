// The protocol's batch and its result, free of the wire format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "server/ops/program.h"
#include "server/runtime/bundle.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

struct Batch {
  struct Input {
    Handle handle = 0;
    ir::TensorType type;
    std::string data;
    std::string device;
    // Why it could not be read.
    absl::Status malformed;
  };

  using Op = ops::Statement;

  struct Program {
    Handle handle = 0;
    ops::Program::Text text;
  };

  struct Lookup {
    Handle handle = 0;
    absl::StatusOr<BundlePtr> found;
  };

  enum class Want : uint8_t {
    kType,
    kElements,  // As bytes, if they fit in kMaxFetchBytes; otherwise as kType.
    kTensor,    // Dense, and still on the device.
    kStrided,   // The same as it lies, which takes no memory.
  };

  struct Output {
    Handle handle = 0;
    Want want = Want::kType;
  };

  // 0 for none.
  uint64_t sequence = 0;
  // With none, it waits for nothing but what it reads.
  std::optional<uint32_t> stream = 0;
  std::vector<Lookup> lookups;
  std::vector<Program> programs;
  std::vector<Input> inputs;
  std::vector<Op> ops;
  std::vector<Output> outputs;
  std::vector<Handle> release;
  bool optimize = true;
  // The daemon made it, out of several batches' calls.
  bool is_merged = false;
};

// Puts the op's position and name before the message.
CausePtr Blame(const Batch& batch, int op, const absl::Status& status);
CausePtr BlameInput(const Batch& batch, Handle handle, const absl::Status& status);

struct LoopProgress {
  // The position in the batch of the op that is or holds the loop.
  int op = 0;
  int64_t done = 0;
  // 0 if it is not known.
  int64_t total = 0;
  std::vector<double> values;
};

struct BatchResult {
  struct Failure {
    CausePtr cause;
    std::vector<int> ops;
    bool update_lost = false;
  };

  struct Elements {
    ir::TensorType type;
    std::string data;
  };

  struct Output {
    Handle handle = 0;
    std::variant<CausePtr, ir::TensorType, Elements, Tensor> value;
    // With a type alone. It lasts as long as the runtime.
    std::string_view device;
  };

  std::vector<Failure> failures;
  std::vector<Output> outputs;
  // How long it waited behind other work before it started.
  Clock::duration queued{};
};

}  // namespace tensord::runtime
