#include "server/runtime/lowering.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/graph/error.h"
#include "server/graph/views.h"
#include "server/ops/registry.h"
#include "server/runtime/limits.h"

namespace tensord::runtime {
namespace {

using graph::ErrorKind;
using graph::NodeId;

absl::Status UnknownHandle(Handle handle) {
  return absl::NotFoundError(
      fmt::format("handle {} is not live: it was released or never defined", handle));
}

absl::Status AlreadyLive(Handle handle) {
  return absl::AlreadyExistsError(
      fmt::format("handle {} is live already; release it first, or pick another", handle));
}

class Lowerer {
 public:
  Lowerer(const Batch& batch, const HandleTable& handles) : batch_(batch), handles_(handles) {}

  absl::StatusOr<Lowering> Run() && {
    absl::Status status;
    bindings_.reserve(batch_.inputs.size() + batch_.ops.size());
    out_.ops.reserve(batch_.ops.size());
    for (const Batch::Input& input : batch_.inputs) {
      if (status = AddInput(input); !status.ok()) return graph::WithContext(status, "an input");
    }
    for (int op = 0; op < std::ssize(batch_.ops); ++op) {
      if (status = AddOp(op); !status.ok()) return Blame(batch_, op, status)->status;
    }
    AddOutputs();
    if (status = AddKept(); !status.ok()) return status;
    return std::move(out_);
  }

 private:
  struct Known {
    Binding binding;
    bool released = false;
  };

  absl::Status Define(Handle handle, Binding binding) {
    if (absl::Status status = CheckNewHandle(handle, handles_); !status.ok()) return status;
    if (!bindings_.try_emplace(handle, Known{std::move(binding)}).second)
      return AlreadyLive(handle);
    defined_.push_back(handle);
    return absl::OkStatus();
  }

  NodeId AddGraphInput(Handle handle, decltype(Lowering::Input::source) source,
                       const ir::TensorType& type, const ir::Strides& strides) {
    const NodeId node = graph::Input(out_.graph, out_.inputs.size(), type, strides).id();
    out_.inputs.push_back({handle, node, std::move(source)});
    return node;
  }

  absl::Status AddInput(const Batch::Input& input) {
    Binding& binding = out_.inline_inputs.emplace_back();
    if (input.malformed.ok()) {
      binding = AddGraphInput(input.handle, &input, input.type, ir::DenseStrides(input.type.shape));
    } else {
      binding = BlameInput(batch_, input.handle, input.malformed);
    }
    return Define(input.handle, binding);
  }

  // Null for a handle that is not live. Valid until the next handle is bound.
  const Binding* Find(Handle handle) {
    if (const auto known = bindings_.find(handle); known != bindings_.end()) {
      return &known->second.binding;
    }
    const auto entry = handles_.find(handle);
    if (entry == handles_.end()) return nullptr;
    Binding& binding = bindings_[handle].binding;
    if (const auto* tensor = std::get_if<Tensor>(&entry->second)) {
      binding = AddGraphInput(handle, tensor->storage, tensor->type, tensor->strides);
      out_.graph[std::get<NodeId>(binding)].surplus_bytes =
          tensor->storage.buffer->bytes() - tensor->type.bytes();
    } else {
      binding = std::get<CausePtr>(entry->second);
    }
    return &binding;
  }

  absl::Status AddOp(int index) {
    const Batch::Op& op = batch_.ops[index];
    absl::Status status = CheckLimit(op.operands.size(), kMaxOperandsPerOp, "operands");
    status.Update(CheckLimit(op.results.size(), kMaxOperandsPerOp, "results"));
    if (!status.ok()) return status;

    Lowering::Op lowered;
    lowered.cause = Build(index, lowered.results);
    const std::optional<Binding> old = lowered.cause && op.replace ? OldValue(op) : std::nullopt;
    lowered.end = out_.graph.size();
    for (size_t i = 0; i < op.results.size() && status.ok(); ++i) {
      status =
          Define(op.results[i], lowered.cause ? old.value_or(lowered.cause) : lowered.results[i]);
    }
    out_.ops.push_back(std::move(lowered));
    // A concat is one primitive, but a kernel for each operand.
    operand_count_ += op.operands.size();
    status.Update(CheckLimit(out_.graph.size() + operand_count_, kMaxPrimitivesPerBatch,
                             "primitives and operands in a batch"));
    return status;
  }

  // What a failed update leaves behind its result.
  std::optional<Binding> OldValue(const Batch::Op& op) {
    const auto* handle = op.operands.empty() ? nullptr : std::get_if<Handle>(&op.operands[0]);
    const Binding* binding = handle != nullptr ? Find(*handle) : nullptr;
    if (binding == nullptr) return std::nullopt;
    return *binding;
  }

  // Adds the op's primitives, or says why not.
  CausePtr Build(int index, absl::InlinedVector<NodeId, 2>& results) {
    const Batch::Op& op = batch_.ops[index];
    const auto registered = Resolve(op);
    if (!registered.ok()) return Blame(batch_, index, registered.status());
    if (const int count = (*registered)->op.result_count; std::ssize(op.results) != count) {
      const std::string message = fmt::format(
          "needs a handle for each of its {} results, but got {}", count, op.results.size());
      return Blame(batch_, index, graph::MakeError(ErrorKind::kType, message));
    }

    operands_.clear();
    for (const auto& operand : op.operands) {
      if (const auto* literal = std::get_if<graph::Literal>(&operand)) {
        operands_.emplace_back(*literal);
        continue;
      }
      const Binding* binding = Find(std::get<Handle>(operand));
      if (binding == nullptr) return Blame(batch_, index, UnknownHandle(std::get<Handle>(operand)));
      if (const auto* cause = std::get_if<CausePtr>(binding)) return *cause;
      operands_.emplace_back(graph::Value(out_.graph, std::get<NodeId>(*binding)));
    }
    const auto values = (*registered)->Lower(out_.graph, operands_, op.attributes);
    if (!values.ok()) return Blame(batch_, index, values.status());
    for (const graph::Value value : *values) results.push_back(value.id());
    if (op.replace) out_.graph[results[0]].restores = true;
    return nullptr;
  }

  size_t AddResult(const Binding& binding, bool dense) {
    const auto* node = std::get_if<NodeId>(&binding);
    if (node == nullptr) return 0;
    out_.results.push_back({*node, dense});
    return out_.results.size() - 1;
  }

  void AddOutputs() {
    int64_t room = kMaxFetchBytes;
    for (auto [handle, want] : batch_.outputs) {
      const Binding* found = Find(handle);
      const Binding binding =
          found != nullptr ? *found : std::make_shared<Cause>(Cause{UnknownHandle(handle)});
      if (const auto* node = std::get_if<NodeId>(&binding);
          node && want == Batch::Want::kElements) {
        const int64_t bytes = out_.graph[*node].type.bytes();
        if (bytes <= room) {
          room -= bytes;
        } else {
          want = Batch::Want::kType;
        }
      }
      out_.outputs.push_back({want, binding, AddResult(binding, want != Batch::Want::kType)});
    }
  }

  absl::Status AddKept() {
    absl::flat_hash_set<Handle> leaving;
    for (const Handle handle : batch_.release) {
      if (const auto known = bindings_.find(handle); known != bindings_.end()) {
        known->second.released = true;
      }
      if (handles_.contains(handle)) leaving.insert(handle);
    }
    for (const Handle handle : defined_) {
      const Known& known = bindings_.at(handle);
      if (!known.released)
        out_.kept.push_back({handle, known.binding, AddResult(known.binding, false)});
    }
    return CheckHandleCount(handles_.size() - leaving.size() + out_.kept.size());
  }

  const Batch& batch_;
  const HandleTable& handles_;
  absl::flat_hash_map<Handle, Known> bindings_;
  // In order, so that equal batches give equal plans whatever their handles.
  std::vector<Handle> defined_;
  std::vector<ops::Operand> operands_;
  size_t operand_count_ = 0;
  Lowering out_;
};

}  // namespace

std::optional<int> Lowering::OpOf(NodeId node) const {
  const auto op = std::ranges::upper_bound(ops, node, {}, &Op::end);
  if (op == ops.end() || graph[node].primitive == graph::Primitive::kInput) return std::nullopt;
  return static_cast<int>(op - ops.begin());
}

absl::StatusOr<Lowering> Lower(const Batch& batch, const HandleTable& handles) {
  return Lowerer(batch, handles).Run();
}

absl::StatusOr<const ops::RegisteredOp*> Resolve(const Batch::Op& op) {
  auto registered = ops::FindOp(op.name);
  if (!registered.ok()) return registered;
  if (!op.malformed.ok()) return op.malformed;
  if (op.replace && !(*registered)->signature.is_update()) {
    return graph::MakeError(ErrorKind::kType, "is not an update, so it cannot replace a value");
  }
  return registered;
}

std::string PrintableName(const Batch::Op& op) {
  return ops::FindOp(op.name).ok() ? op.name : graph::Quote(op.name);
}

CausePtr Blame(const Batch& batch, int op, const absl::Status& status) {
  const std::string context = fmt::format("op {} ({})", op, PrintableName(batch.ops[op]));
  return std::make_shared<Cause>(Cause{graph::WithContext(status, context), batch.sequence, op});
}

CausePtr BlameInput(const Batch& batch, Handle handle, const absl::Status& status) {
  return std::make_shared<Cause>(
      Cause{graph::WithContext(status, fmt::format("handle {}", handle)), batch.sequence});
}

absl::Status CheckNewHandle(Handle handle, const HandleTable& handles) {
  if (handle == 0) return absl::InvalidArgumentError("0 is not a handle; pick any other number");
  return handles.contains(handle) ? AlreadyLive(handle) : absl::OkStatus();
}

}  // namespace tensord::runtime
