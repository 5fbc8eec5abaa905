#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tensord/array.h"
#include "tensord/types.h"

namespace tensord {

class Operand;

// As `WaitOptions`, with the device that the tensor goes to.
struct UploadOptions {
  // By default the session's.
  std::string device = {};
  std::optional<std::chrono::milliseconds> timeout = {};
  std::function<void(size_t done_bytes, size_t total_bytes)> progress = {};
};

// How far a loop has come.
struct LoopProgress {
  uint64_t done = 0;
  // 0 for `WhileLoop`.
  uint64_t total = 0;
  // What the last iteration gave to `Report`. In a batch built by hand, they are named "0", "1"...
  std::map<std::string, double> scalars = {};
};

// For any call that waits on the daemon.
struct WaitOptions {
  // In place of the session's. Missing it ends the wait, not the work or the session.
  std::optional<std::chrono::milliseconds> timeout = {};
  // Called after each chunk of a large transfer. What it throws abandons the transfer.
  std::function<void(size_t done_bytes, size_t total_bytes)> progress = {};
  // Called up to four times a second while the wait is for a loop, on the thread that waits. What
  // it throws cancels the loops that the wait is for.
  std::function<void(const LoopProgress&)> on_loop = {};

  // NOLINTNEXTLINE(google-explicit-constructor): one set of options serves both directions.
  operator UploadOptions() const { return {.timeout = timeout, .progress = progress}; }
};

// Gets a future that is ready: `get()` returns the result or throws the Error.
// A stream's callbacks run in order on one thread of its own. They may use the session, but must
// not throw, call `Sync`, or wait for another of its futures.
template <typename T>
using Callback = std::function<void(std::future<T>)>;

// Python's start:stop:step. Negative ends count from the back, and ends are clipped to the axis.
struct Range {
  std::optional<int64_t> start = {};
  std::optional<int64_t> stop = {};
  int64_t step = 1;
};

// For one axis: a position, which drops the axis, or a range.
using Index = std::variant<int64_t, Range>;

// An immutable value on the daemon, freed with its last copy. Ops on it are checked and recorded,
// and run when something waits. Threads may share one as they would a std::shared_ptr.
class Tensor {
 public:
  // Holds nothing; using it throws.
  Tensor() = default;

  bool has_value() const { return value_ != nullptr; }

  // These never wait. A side that depends on data is kUnknownSide until this tensor is waited for.
  const TensorType& known_type() const;
  DType dtype() const { return known_type().dtype; }
  int rank() const { return static_cast<int>(known_type().shape.size()); }
  // Such as "cuda:0". `ToDevice` gives the value on another.
  const std::string& device() const;

  // While a side is unknown, these first call `Eval`. So do `At` and `Assign`.
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  int64_t size() const { return type().size(); }
  size_t nbytes() const { return type().nbytes(); }

  // NumPy's x[i, a:b]. Axes past the indices are taken whole.
  Tensor At(const std::vector<Index>& indices) const&;
  Tensor At(const std::vector<Index>& indices) &&;

  // NumPy's x[i, a:b] = value, and x[indices] = value and x[mask] = value from an axis on. Copies
  // of this tensor keep the old value. So does this one if the update fails, and then the stream's
  // next wait throws, once.
  void Assign(const std::vector<Index>& indices, Operand value);
  void AssignAt(Operand indices, Operand value, int64_t axis = 0);
  void AssignWhere(Operand mask, Operand value, int64_t axis = 0);

  // The rest send what the current stream has recorded, wait for this value, and throw if it
  // failed. They wait for no other stream's work, unless the value needs it.

  // Waits, and downloads nothing.
  void Eval(const WaitOptions& options = {}) const;

  Array Download(const WaitOptions& options = {}) const;
  // `to` must have `nbytes()` bytes.
  void DownloadBytes(std::span<std::byte> to, const WaitOptions& options = {}) const;

  // T must match the dtype, and `to` must have `size()` elements.
  template <Element T>
  void DownloadTo(std::span<T> to, const WaitOptions& options = {}) const {
    Array::RequireDType(known_type(), DTypeOf<T>());
    DownloadBytes(std::as_writable_bytes(to), options);
  }

  template <Element T>
  std::vector<T> ToVector(const WaitOptions& options = {}) const {
    Array::RequireDType(known_type(), DTypeOf<T>());
    if constexpr (!std::same_as<T, bool>) {
      if (!known_type().has_unknown_side()) {
        std::vector<T> values(static_cast<size_t>(size()));
        DownloadTo<T>(values, options);
        return values;
      }
    }
    return Download(options).ToVector<T>();
  }

  // The only element, converted as by `Scalar::As`.
  template <Element T>
  T Item(const WaitOptions& options = {}) const {
    return Only(options).As<T>();
  }

  // These send now and return at once, unless the current stream has 64 of them under way. A
  // stream's futures and callbacks complete in order.
  std::future<Array> DownloadAsync(const WaitOptions& options = {}) const;
  void DownloadThen(Callback<Array> callback, const WaitOptions& options = {}) const;
  std::future<void> EvalAsync(const WaitOptions& options = {}) const;
  void EvalThen(Callback<void> callback, const WaitOptions& options = {}) const;

 private:
  friend struct client::Value;

  Scalar Only(const WaitOptions& options) const;

  std::shared_ptr<const client::Value> value_;
};

// A tensor, or a number that takes the dtype of the tensors that it meets.
//
// Ops take these by value and consume them. In `Sum(a * b).Item<float>()` the product is then
// released before the wait, not at the semicolon, which is what lets the daemon fuse it away.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Tensor tensor) : value_(std::move(tensor)) {}
  Operand(Scalar literal) : value_(literal) {}
  template <Element T>
  Operand(T literal) : value_(Scalar(literal)) {}
  // NOLINTEND(google-explicit-constructor)

  // One of these is null.
  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  const Scalar* literal() const { return std::get_if<Scalar>(&value_); }

 private:
  std::variant<Tensor, Scalar> value_;
};

// Records any op by name, in the session of its tensors. ops.h has a typed function for each.
// With a device, it runs there, on copies of the operands that live elsewhere.
std::vector<Tensor> Call(std::string_view op, std::vector<Operand> operands,
                         const Attributes& attributes = {}, std::string_view device = {});

namespace client {

// Moves operands, optional ones and lists of them into one list. A braced list would copy.
template <typename... Parts>
std::vector<Operand> Operands(Parts... parts) {
  std::vector<Operand> operands;
  operands.reserve(sizeof...(parts));
  const auto append = [&operands]<typename Part>(Part& part) {
    if constexpr (std::same_as<Part, Operand>) {
      operands.push_back(std::move(part));
    } else if constexpr (std::same_as<Part, std::optional<Operand>>) {
      if (part) operands.push_back(std::move(*part));
    } else {
      for (auto& member : part) operands.emplace_back(std::move(member));
    }
  };
  (append(parts), ...);
  return operands;
}

// As `Call`, for an op whose result takes the place of its first operand, as in `Tensor::Assign`.
Tensor Update(std::string_view op, std::vector<Operand> operands);

uint64_t RandomSeed();

}  // namespace client
}  // namespace tensord
