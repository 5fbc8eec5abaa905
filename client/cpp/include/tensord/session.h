#pragma once

#include <chrono>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensord/array.h"
#include "tensord/batch.h"
#include "tensord/daemon.h"
#include "tensord/tensor.h"
#include "tensord/types.h"

namespace tensord {

namespace client {
class Core;
}

struct SessionOptions {
  // For every wait that names none. By default a wait ends only if the daemon stops responding.
  std::optional<std::chrono::milliseconds> timeout = {};
  // How long the daemon keeps the tensors once the connection is lost; 0 takes its default.
  std::chrono::milliseconds lease = {};
  // Run every primitive as its own kernel, for debugging.
  bool unoptimized = false;
};

// Which ops become which kernel, on which device.
struct Plan {
  std::string text;
  std::string graphviz;
};

// A set of tensors on one daemon, and the ops recorded on them. Thread-safe.
class Session {
 public:
  explicit Session(const ConnectOptions& connect = {}, const SessionOptions& options = {});
  Session(Session&&) noexcept = default;
  Session& operator=(Session&& other) noexcept;
  ~Session() { Close(); }

  // Frees the session on the daemon at once, and ends the waits in progress with kCancelled.
  // Tensors may outlive this: they keep their types, and any other use throws.
  void Close() noexcept;

  // Such as "cpu".
  const std::string& device() const;

  // Each has read the elements by the time it returns. Up to 1 MiB rides in the next batch, with
  // no wait; more is streamed now.
  Tensor UploadBytes(TensorType type, std::span<const std::byte> bytes,
                     const WaitOptions& options = {});
  Tensor Upload(const Array& array, const WaitOptions& options = {}) {
    return UploadBytes(array.type(), array.bytes(), options);
  }
  // From a std::vector, a std::span or the like.
  template <typename Values, Element T = typename Values::value_type>
  Tensor Upload(const Values& values, Shape shape, const WaitOptions& options = {}) {
    return UploadBytes({DTypeOf<T>(), std::move(shape)}, std::as_bytes(std::span<const T>(values)),
                       options);
  }
  template <typename Values, Element T = typename Values::value_type>
  Tensor Upload(const Values& values) {
    return Upload(values, {std::ssize(values)});
  }

  // As `tensord::Call`, and also for an op with no tensor among its operands.
  std::vector<Tensor> Call(std::string_view op, std::vector<Operand> operands,
                           const Attributes& attributes = {});

  // Sends what is recorded, and does not wait.
  void Flush();
  // Runs what is recorded and waits. Throws if an update or one of `tensors` failed.
  void Eval(const std::vector<Tensor>& tensors = {}, const WaitOptions& options = {});
  // The same, and downloads them. Small ones share one round trip.
  std::vector<Array> Download(const std::vector<Tensor>& tensors, const WaitOptions& options = {});

  // Runs what is recorded, then `batch`. Throws if the daemon refuses the batch whole; the
  // failures of its ops are in the result.
  BatchResult Run(const Batch& batch, const WaitOptions& options = {});

  // The plan of the ops that are recorded and not yet sent. They stay so.
  Plan Explain(const WaitOptions& options = {});
  // Runs what is recorded, and returns the plan of `batch`.
  Plan Explain(const Batch& batch, const WaitOptions& options = {});

  // Runs what is recorded, and returns the daemon's counters for this session, with the client's:
  // round_trips (its waits on the daemon, not counting this one), bytes_uploaded and
  // bytes_downloaded.
  Counters Stats(const WaitOptions& options = {});

 private:
  client::Core& core() const;

  std::shared_ptr<client::Core> core_;
};

}  // namespace tensord
