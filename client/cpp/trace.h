#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/core.h"
#include "tensord/tree.h"

namespace tensord::client {

// A finished trace: a stored program, and what an op that runs it must know.
struct Traced {
  std::string name;
  Program program;
  // The arguments of its last parameters.
  std::vector<Tensor> captured;
  std::vector<PlacedType> results;
  // The names of the scalars that it gives after its results.
  std::vector<std::string> reported;
  std::vector<PlacedType> reported_types;
  Effects effects;

  // Records an op that runs the program. With operands both on "auto" and on another device, the
  // program takes and gives all its tensors on that other.
  std::vector<Tensor> Record(const Invocation& invocation, std::vector<PlacedType> types) const;
};

// Turns the ops that one thread records into a program. Its handles count from 1, so that equal
// traces give equal messages.
class Trace {
 public:
  // The name is such as "Loop at train.cc:12".
  Trace(std::string_view what, const std::source_location& place);

  // The calling thread's innermost that is running, or null.
  static Trace* Current();
  // Throws if there is one.
  static void Forbid(std::string_view action);
  // Runs `function` as if there were none. Its ops must use no traced value.
  static void Outside(const std::function<void()>& function) { RunIn(nullptr, function); }
  // For the use of a traced value as if it had elements.
  [[noreturn]] static void RejectUse(const Value& value);

  const std::string& name() const { return *name_; }

  // Puts a new parameter in the place of the leaf's tensor, and returns that.
  Tensor Substitute(const Leaf& leaf) { return Substitute(leaf, leaf.tensor->type()); }
  Tensor Substitute(const Leaf& leaf, TensorType type);
  // Reorders the parameters from `Substitute`, given their present positions.
  void Reorder(std::span<const size_t> order);

  // The parameters so far have this axis as the batch.
  void MarkBatchAxis(uint32_t axis);

  void Run(const std::function<void()>& function) { RunIn(this, function); }

  // A tensor from outside is captured, as a further parameter.
  uint64_t HandleOf(const Tensor& tensor);
  const std::vector<Tensor>& captured() const { return captured_; }
  std::vector<Tensor> Add(Core& core, std::unique_ptr<v1::Op> op, Recorder::Operands programs,
                          std::vector<PlacedType> results, const Effects& effects);
  void Report(const std::string& name, const Tensor& scalar);
  void DropReports() { reported_.clear(); }

  void AddResult(const Tensor& tensor);
  // Has the leaves let go of this trace's values. They stay leaves.
  void Vacate(std::span<const Leaf> leaves);
  // Throws if anything still holds one of its values.
  Traced Finish();

  // These throw unless the tree kept its structure and settings, and then also its tensors' types.
  // `before` may point to tensors that are gone.
  void RequireSameOutline(const Outline& before, const Outline& after) const;
  void RequireSameType(const std::string& path, const Tensor& before, const Tensor& after) const;

 private:
  struct Reported {
    uint64_t handle;
    PlacedType type;
  };

  static void RunIn(Trace* trace, const std::function<void()>& function);
  // A trace belongs to the first session that it meets.
  void Bind(Core& core);
  Tensor NewValue(PlacedType type);
  void AddParameter(std::string_view name, const PlacedType& type);
  // Adds the moves that `Traced::Record` counts on.
  void MoveAtEdges();

  // Its values share this.
  const std::shared_ptr<const std::string> name_;
  Trace* const outer_;
  const uint32_t depth_;
  std::shared_ptr<Core> core_;

  v1::Program message_;
  uint64_t next_handle_ = 1;
  std::map<uint64_t, std::string_view> parameter_devices_;
  std::vector<std::weak_ptr<const Value>> values_;
  std::vector<Tensor> captured_;
  std::map<const Value*, uint64_t> captured_handles_;
  Recorder::Operands programs_;
  std::vector<PlacedType> results_;
  std::map<std::string, Reported> reported_;
  Effects effects_;
};

// `variable = value`. If the two have one type and device and the value fails, the variable keeps
// its old one, as with `Tensor::Assign`.
void Overwrite(Tensor& variable, Tensor value);

}  // namespace tensord::client
