// Tensors and programs that are published under a name. `Session` has the calls.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensord/tensor.h"
#include "tensord/types.h"

namespace tensord {

struct PublishOptions {
  // It is on the daemon's disk before the call returns, and outlives a restart.
  bool persist = false;
  // Other tenants may look it up.
  bool shared = false;
  // Its tensors stay on their GPU, however full that is.
  bool pin = false;
  // In place of the session's. After missing it, the name may have either version.
  std::optional<std::chrono::milliseconds> timeout = {};
  // For a program, which is then traced for one entry along this axis of every argument and result.
  // A call may bring any number, and calls that are waiting together run as one.
  std::optional<uint32_t> batch_axis = {};
};

struct ProgramSignature {
  std::vector<TensorType> parameters;
  std::vector<TensorType> results;
  // How many tensors were published with it.
  size_t bound = 0;
  // It draws random numbers.
  bool draws = false;
  // With one, the types are those for one entry, and so many first parameters have the axis.
  std::optional<uint32_t> batch_axis = {};
  size_t batched = 0;
};

// One version of a name. It has a `tensor`, a `program` or an `error`.
struct NameInfo {
  std::string owner;
  std::string name;
  uint64_t version = 0;
  std::chrono::system_clock::time_point published;
  bool shared = false;
  bool persistent = false;
  bool pinned = false;
  // Empty for a program with no tensors.
  std::string device;
  uint64_t bytes = 0;
  std::optional<TensorType> tensor = {};
  std::optional<ProgramSignature> program = {};
  // Why the daemon could not load its file.
  std::string error = {};
};

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

// One version of a published program, in one session. Threads may share it.
class PublishedProgram {
 public:
  const NameInfo& info() const { return info_; }

  // Records a call, and does not wait. It cannot be part of a traced function.
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments) const;

 private:
  friend class Session;

  PublishedProgram(Program program, NameInfo info)
      : program_(std::move(program)), info_(std::move(info)) {}

  Program program_;
  NameInfo info_;
};

}  // namespace tensord
