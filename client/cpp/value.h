#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "client/cpp/frontier.h"
#include "tensord/tensor.h"

namespace tensord::client {

class Core;

// The batch or the upload that makes some values. Until it is sent, the recorder's mutex guards it.
struct Origin {
  explicit Origin(uint32_t stream, bool sent = false, Frontier frontier = {})
      : stream(stream), sent(sent), frontier(std::move(frontier)) {}

  const uint32_t stream;
  bool sent;
  // The batches that must run for the values to exist.
  Frontier frontier;
  // Set by its answer, if the daemon refused the batch or any of its ops failed.
  std::atomic<bool> had_failure = false;
};

// What copies of a Tensor or a Program share with the unsent batches that name it: a handle,
// released with the last of them. It holds no other value, so a chain of any length is freed
// without recursion.
struct Value {
  Value(Core& core, uint64_t handle, TensorType type, const std::string& device,
        std::shared_ptr<const std::string> trace = nullptr);
  Value(const Value&) = delete;
  ~Value();

  // These throw for one that holds nothing.
  static const std::shared_ptr<const Value>& Share(const Tensor& tensor);
  static const Value& Of(const Tensor& tensor) { return *Share(tensor); }
  static const std::shared_ptr<const Value>& Share(const Program& program);
  static const Value& Of(const Program& program) { return *Share(program); }

  static Tensor Wrap(std::shared_ptr<const Value> value);
  static Program WrapProgram(std::shared_ptr<const Value> value);

  // `type`, with its unknown sides filled in once `Learn` has told them. Both are thread-safe.
  const TensorType& known_type() const;
  void Learn(TensorType actual) const;

  const std::shared_ptr<Core> core;
  const uint64_t handle;
  // The name of the trace that made it, if one did. The handle is then that trace's own.
  const std::shared_ptr<const std::string> trace;
  // These are set before a Tensor holds the value.
  TensorType type;
  // One of the core's `Devices`.
  const std::string* device;
  std::shared_ptr<const Origin> origin;

 private:
  // Owned, and set at most once.
  mutable std::atomic<const TensorType*> learned_ = nullptr;
};

}  // namespace tensord::client
