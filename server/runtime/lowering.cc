#include "server/runtime/lowering.h"

#include <algorithm>
#include <utility>

#include "kernels/ir/check.h"
#include "server/graph/compute.h"
#include "server/graph/error.h"
#include "server/graph/views.h"
#include "server/ops/registry.h"
#include "server/runtime/limits.h"

namespace tensord::runtime {
namespace {

using graph::DeviceId;
using graph::ErrorKind;
using graph::kNoNode;
using graph::NodeId;
using plan::Layout;
using Kind = Scope::Name::Kind;

// For each name, the last op that reads it. An output counts as one past the last op.
std::vector<int> LastReads(const Batch& batch, const Scope& scope) {
  std::vector<int> last(scope.names.size(), -1);
  for (int op = 0; op < std::ssize(batch.ops); ++op) {
    for (const auto& operand : batch.ops[op].operands) {
      if (const auto* name = std::get_if<Handle>(&operand)) last[*name] = op;
    }
  }
  for (const Batch::Output& output : batch.outputs) last[output.handle] = std::ssize(batch.ops);
  return last;
}

// The update that gives `result`, which may show it in another shape.
NodeId UpdateBehind(const graph::Graph& graph, NodeId result) {
  const bool reshaped = graph[result].primitive == graph::Primitive::kReshape;
  const NodeId update = reshaped ? graph[result].inputs[0] : result;
  TENSORD_CHECK(IsUpdate(graph[update].primitive));
  return update;
}

class Lowerer {
 public:
  Lowerer(const Batch& batch, const Scope& scope, const Setting& setting, Progress& progress,
          const absl::Status& doom)
      : batch_(batch),
        scope_(scope),
        setting_(setting),
        progress_(progress),
        bindings_(progress.bindings) {
    if (!doom.ok()) doom_ = std::make_shared<Cause>(Cause{doom, batch.sequence});
    bindings_.resize(scope.names.size(), kNoNode);
    out_.first_op = progress.next_op;
  }

  ~Lowerer() {
    for (const auto& [name, defined] : bound_) bindings_[name] = kNoNode;
  }

  absl::StatusOr<Lowering> Run() && {
    if (!progress_.resumes()) {
      out_.ops.reserve(batch_.ops.size());
      bound_.reserve(scope_.names.size());
      for (const Batch::Input& input : batch_.inputs) AddInput(input);
    }
    for (int op = out_.first_op; op < std::ssize(batch_.ops) && out_.is_last(); ++op) {
      if (absl::Status status = AddOp(op); !status.ok()) return status;
    }
    progress_.measured.clear();
    if (out_.is_last()) {
      AddOutputs();
    } else {
      progress_.next_op += std::ssize(out_.ops) - 1;
      if (progress_.last_reads.empty()) progress_.last_reads = LastReads(batch_, scope_);
    }
    AddKept();
    return std::move(out_);
  }

 private:
  void Aim(DeviceId device) {
    out_.graph.target = {device, setting_.machine[device].info().multiplies_halves,
                         setting_.machine.host()};
  }

  NodeId AddGraphInput(Handle handle, decltype(Lowering::Input::source) source, DeviceId device,
                       const ir::TensorType& type, const ir::Strides& strides) {
    Aim(device);
    const NodeId node = graph::Input(out_.graph, out_.inputs.size(), type, strides).id();
    out_.inputs.push_back({handle, node, std::move(source)});
    return node;
  }

  void AddInput(const Batch::Input& input) {
    const auto device = input.device.empty() ? setting_.home : setting_.machine.Find(input.device);
    absl::Status status = input.malformed;
    status.Update(device.status());
    const Handle handle = scope_.names[input.handle].handle;
    if (status.ok()) {
      Define(input.handle, AddGraphInput(handle, &input, *device, input.type,
                                         ir::DenseStrides(input.type.shape)));
    } else {
      Define(input.handle, BlameInput(batch_, handle, status));
    }
    out_.inline_inputs.push_back(bindings_[input.handle]);
  }

  void Define(Handle name, Binding binding) {
    bindings_[name] = std::move(binding);
    bound_.push_back({name, true});
  }

  Binding Import(Handle handle, const Entry& entry) {
    const auto* tensor = std::get_if<Tensor>(&entry);
    if (tensor == nullptr) return std::get<CausePtr>(entry);
    const Buffer& buffer = *tensor->storage.buffer;
    const NodeId node =
        AddGraphInput(handle, tensor->storage, buffer.device(), tensor->type, tensor->strides);
    out_.graph[node].surplus_bytes = buffer.bytes() - tensor->type.bytes();
    return node;
  }

  // Null for a handle that is not live.
  const Binding* Find(Handle name) {
    if (scope_.names[name].kind == Kind::kUnknown) return nullptr;
    Binding& binding = bindings_[name];
    if (binding != Binding(kNoNode)) return &binding;
    binding = Import(scope_.names[name].handle, scope_.names[name].cell->entry);
    bound_.push_back({name, false});
    return &binding;
  }

  absl::Status UnknownHandle(Handle name) const {
    return absl::NotFoundError(fmt::format(
        "handle {} is not live: it was released or never defined", scope_.names[name].handle));
  }

  absl::Status AddOp(int index) {
    const Batch::Op& op = batch_.ops[index];
    Lowering::Op& lowered = out_.ops.emplace_back();
    lowered.cause = doom_ ? doom_ : Build(index, lowered.results);
    const std::optional<Binding> old = lowered.cause && op.replace ? OldValue(op) : std::nullopt;
    lowered.end = out_.graph.size();
    for (size_t i = 0; i < op.results.size() && out_.is_last(); ++i) {
      Define(op.results[i], lowered.cause ? old.value_or(lowered.cause) : lowered.results[i]);
    }
    if (op.replace && !lowered.results.empty()) {
      lowered.results[0] = UpdateBehind(out_.graph, lowered.results[0]);
      out_.graph[lowered.results[0]].restores = true;
    }
    // A concat is one primitive, but a kernel for each operand.
    operand_count_ += doom_ ? 0 : op.operands.size();
    return CheckLimit(out_.graph.size() + operand_count_, kMaxPrimitivesPerBatch,
                      "primitives and operands in a batch");
  }

  // What a failed update leaves behind its result.
  std::optional<Binding> OldValue(const Batch::Op& op) {
    const auto* handle = op.operands.empty() ? nullptr : std::get_if<Handle>(&op.operands[0]);
    const Binding* binding = handle != nullptr ? Find(*handle) : nullptr;
    if (binding == nullptr) return std::nullopt;
    return *binding;
  }

  // Aims the graph at the op's device, and brings the operands there.
  absl::Status Place(const Batch::Op& op) {
    std::optional<DeviceId> device;
    if (!op.device.empty()) {
      const auto named = setting_.machine.Find(op.device);
      if (!named.ok()) return named.status();
      device = *named;
    }
    for (size_t i = 0; i < operands_.size(); ++i) {
      auto* value = std::get_if<graph::Value>(&operands_[i]);
      if (value == nullptr) continue;
      const DeviceId own = value->node().device;
      device = device.value_or(own);
      if (own == *device) continue;
      // An update that fails must leave its value where it was.
      if (op.device.empty() || (op.replace && i == 0)) {
        const auto names = setting_.machine.names();
        return graph::MakeError(
            ErrorKind::kValue,
            fmt::format("runs on {}, but operand {} is on {}; move one with to_device",
                        names[*device], i, names[own]));
      }
      Aim(*device);
      *value = graph::Transfer(*value);
    }
    Aim(device.value_or(setting_.home));
    return absl::OkStatus();
  }

  // Adds the op's primitives, or says why not.
  CausePtr Build(int index, absl::InlinedVector<NodeId, 2>& results) {
    const Batch::Op& op = batch_.ops[index];
    const auto registered = Resolve(op);
    if (!registered.ok()) return Blame(batch_, index, registered.status());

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
    std::optional<ops::Measurement> measurement;
    if (index == out_.first_op && progress_.resumes()) {
      if (CausePtr cause = Resume(measurement.emplace())) return cause;
    }
    if (const absl::Status status = Place(op); !status.ok()) return Blame(batch_, index, status);
    const auto lowered =
        (*registered)
            ->Lower(out_.graph, operands_, op.attributes, measurement ? &*measurement : nullptr);
    if (!lowered.ok()) return Blame(batch_, index, lowered.status());
    if (!lowered->waits && op.results.size() != lowered->values.size()) {
      const std::string message =
          fmt::format("needs a handle for each of its {} results, but got {}",
                      lowered->values.size(), op.results.size());
      return Blame(batch_, index, graph::MakeError(ErrorKind::kType, message));
    }
    for (const graph::Value value : lowered->values) {
      if (lowered->waits) {
        out_.barrier.push_back(Store(value.id(), Layout::kAny));
      } else {
        results.push_back(value.id());
      }
    }
    return nullptr;
  }

  // Gives the op that waited what it waited for, or says why that is missing.
  CausePtr Resume(ops::Measurement& measurement) {
    for (const Entry& entry : progress_.measured) {
      if (const auto* cause = std::get_if<CausePtr>(&entry)) return *cause;
    }
    measurement.size = progress_.size;
    for (const Entry& entry : std::span(progress_.measured).subspan(1)) {
      measurement.carried.emplace_back(out_.graph, std::get<NodeId>(Import(0, entry)));
    }
    return nullptr;
  }

  Lowering::Stored Store(const Binding& binding, Layout layout) {
    const auto* node = std::get_if<NodeId>(&binding);
    if (node == nullptr) return {binding};
    out_.results.push_back({*node, layout});
    return {binding, out_.results.size() - 1};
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
      out_.outputs.push_back(
          {want,
           Store(binding, want == Batch::Want::kType ? Layout::kGapless : Layout::kRowMajor)});
    }
  }

  // In the order of their definitions, so that equal batches give equal plans.
  void AddKept() {
    for (const auto& [name, defined] : bound_) {
      const bool kept = scope_.names[name].kind == Kind::kKept;
      if (kept || (!out_.is_last() && progress_.last_reads[name] >= progress_.next_op)) {
        const Layout layout = kept ? Layout::kGapless : Layout::kAny;
        if (defined) out_.kept.push_back({name, Store(bindings_[name], layout)});
      } else if (!out_.is_last()) {
        out_.spent.push_back(name);
      }
    }
  }

  const Batch& batch_;
  const Scope& scope_;
  const Setting& setting_;
  Progress& progress_;
  CausePtr doom_;
  // By name; kNoNode until the segment defines it or first reads it.
  std::vector<Binding>& bindings_;
  // Those names, and whether it defined them.
  std::vector<std::pair<Handle, bool>> bound_;
  std::vector<ops::Operand> operands_;
  size_t operand_count_ = 0;
  Lowering out_;
};

}  // namespace

std::optional<int> Lowering::OpOf(NodeId node) const {
  const auto op = std::ranges::upper_bound(ops, node, {}, &Op::end);
  if (op == ops.end() || graph[node].primitive == graph::Primitive::kInput) return std::nullopt;
  return first_op + static_cast<int>(op - ops.begin());
}

Lowering Lower(const Batch& batch, const Scope& scope, const Setting& setting, Progress& progress,
               const absl::Status& doom) {
  auto lowering = Lowerer(batch, scope, setting, progress, doom).Run();
  if (!lowering.ok()) lowering = Lowerer(batch, scope, setting, progress, lowering.status()).Run();
  return *std::move(lowering);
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

}  // namespace tensord::runtime
