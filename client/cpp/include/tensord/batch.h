// A batch built by hand, for callers that want a status for each op in place of exceptions.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tensord/array.h"
#include "tensord/error.h"
#include "tensord/stream.h"
#include "tensord/tensor.h"
#include "tensord/types.h"

namespace tensord {

namespace client {
class BatchRun;
}

// Checks nothing: the daemon does, op by op. `Session::Run` may run it any number of times.
// A result that is neither fetched nor kept is released with the batch, and so can fuse.
class Batch {
 public:
  // Names a value in the batch that returned it.
  struct Ref {
    size_t index;
    bool operator==(const Ref&) const = default;
    bool operator<(const Ref& other) const { return index < other.index; }
  };
  using Argument = std::variant<Ref, Scalar>;

  Ref Input(Tensor tensor);
  // Its elements ride in the batch. With no device, it goes to the session's.
  Ref Input(Array array, std::string device = {});
  // An input with no elements, for `Session::Explain` only.
  Ref Placeholder(TensorType type, std::string device = {});
  // The next parameter of the program that `Session::Define` makes of this batch. With no type, it
  // takes whatever its ops do.
  Ref Parameter(std::string name, std::optional<TensorType> type = {});

  // With a device, the op runs there, on copies of the operands that live elsewhere.
  Ref Add(std::string op, std::vector<Argument> arguments, Attributes attributes = {},
          std::string device = {});
  std::vector<Ref> AddWithResults(size_t result_count, std::string op,
                                  std::vector<Argument> arguments, Attributes attributes = {},
                                  std::string device = {});

  // Makes the value available from `BatchResult::array`.
  void Fetch(Ref value);
  // Leaves it on the daemon, for `BatchResult::tensor`.
  void Keep(Ref value);

  // In place of the current stream of the thread that runs the batch.
  void SetStream(Stream stream) { stream_ = std::move(stream); }

 private:
  friend class client::BatchRun;

  struct Inline {
    TensorType type;
    // Null for a placeholder.
    std::shared_ptr<const Array> array;
    std::string device;
  };
  struct Formal {
    std::string name;
    std::optional<TensorType> type;
  };
  struct Slot {
    // None of them, for an op's result.
    std::variant<std::monostate, Tensor, Inline, Formal> input;
    bool fetch = false;
    bool keep = false;
  };
  struct Op {
    std::string name;
    std::vector<Argument> arguments;
    Attributes attributes;
    std::string device;
    std::vector<Ref> results;
  };

  Ref AddSlot(Slot slot);
  size_t IndexOf(Ref value) const;

  std::vector<Slot> slots_;
  std::vector<Op> ops_;
  std::optional<Stream> stream_;
};

class BatchResult {
 public:
  // One for each op, in order; empty where it succeeded. An op that failed because another did
  // has that one's error.
  const std::vector<std::optional<Error>>& statuses() const { return statuses_; }

  // For a value that was fetched, or kept. They throw the error that took its place.
  const Array& array(Batch::Ref value) const;
  const Tensor& tensor(Batch::Ref value) const;

 private:
  friend class client::BatchRun;

  [[noreturn]] void ThrowMissing(Batch::Ref value, const char* request) const;

  std::vector<std::optional<Error>> statuses_;
  std::map<Batch::Ref, Array> arrays_;
  std::map<Batch::Ref, Tensor> tensors_;
  std::map<Batch::Ref, Error> errors_;
};

}  // namespace tensord
