#include "server/runtime/lowering.h"

#include <algorithm>
#include <utility>

#include "server/graph/compute.h"
#include "server/graph/error.h"
#include "server/graph/subgraph.h"
#include "server/graph/views.h"
#include "server/ops/registry.h"
#include "server/runtime/limits.h"
#include "server/runtime/replace.h"

namespace tensord::runtime {
namespace {

using graph::DeviceId;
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

class Lowerer {
 public:
  Lowerer(const Batch& batch, const Scope& scope, const Setting& setting, Carryover& carryover,
          const absl::Status& doom)
      : batch_(batch),
        scope_(scope),
        setting_(setting),
        carryover_(carryover),
        bindings_(carryover.bindings) {
    if (!doom.ok()) doom_ = MakeCause(doom, batch.sequence);
    bindings_.resize(scope.names.size(), kNoNode);
    out_.first_op = carryover.next_op;
    out_.graph.settings = {setting.machine.traits(), setting.tf32,
                           setting.machine.AutomaticFor(setting.home)};
  }

  ~Lowerer() {
    for (const auto& [name, defined] : bound_) bindings_[name] = kNoNode;
  }

  absl::StatusOr<Lowering> Run() && {
    if (!carryover_.resumes()) {
      out_.ops.reserve(batch_.ops.size());
      bound_.reserve(scope_.names.size());
      for (const Batch::Input& input : batch_.inputs) AddInput(input);
    }
    for (int op = out_.first_op; op < std::ssize(batch_.ops) && out_.is_last(); ++op) {
      if (absl::Status status = AddOp(op); !status.ok()) return status;
    }
    carryover_.measured.clear();
    if (out_.is_last()) {
      AddOutputs();
    } else {
      carryover_.next_op += std::ssize(out_.ops) - 1;
      if (carryover_.last_reads.empty()) carryover_.last_reads = LastReads(batch_, scope_);
    }
    AddKept();
    return std::move(out_);
  }

 private:
  NodeId AddGraphInput(Handle handle, decltype(Lowering::Input::source) source, DeviceId device,
                       const ir::TensorType& type, const ir::Strides& strides) {
    out_.graph.target = {device};
    const NodeId node = graph::Input(out_.graph, out_.inputs.size(), type, strides).id();
    out_.inputs.push_back({handle, node, std::move(source)});
    return node;
  }

  void AddInput(const Batch::Input& input) {
    const auto device = setting_.machine.Find(input.device, setting_.home);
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
        AddGraphInput(handle, tensor->storage, tensor->device, tensor->type, tensor->strides);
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
    for (size_t i = 0; i < op.results.size() && lowered.cause; ++i) {
      Define(op.results[i], OldValue(op, i).value_or(lowered.cause));
    }
    lowered.end = out_.graph.size();
    if (doom_) return absl::OkStatus();
    // A concat is one primitive, but a kernel for each operand.
    out_.graph.spent += std::ssize(op.operands);
    return graph::Catch([&] { out_.graph.CheckRoom(); });
  }

  // What a failed op leaves behind a result that replaces an operand.
  std::optional<Binding> OldValue(const Batch::Op& op, size_t position) {
    if (position >= std::min<size_t>(op.replace, op.operands.size())) return std::nullopt;
    const auto* handle = std::get_if<Handle>(&op.operands[position]);
    const Binding* binding = handle != nullptr ? Find(*handle) : nullptr;
    if (binding == nullptr) return std::nullopt;
    return *binding;
  }

  absl::Status Place(const Batch::Op& op) {
    std::optional<DeviceId> device;
    if (!op.device.empty()) {
      const auto named = setting_.machine.Find(op.device, setting_.home);
      if (!named.ok()) return named.status();
      device = *named;
    }
    return ops::Place(out_.graph, operands_, device, setting_.home, op.replace);
  }

  // Adds the op's primitives and defines its results, or says why not.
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
    const bool resumes = index == out_.first_op && carryover_.resumes();
    if (resumes && carryover_.portion && !carryover_.portion->results.empty()) {
      TakePortion(op, *carryover_.portion, results);
      return nullptr;
    }
    if (resumes && !carryover_.portion) {
      if (CausePtr cause = Resume(measurement.emplace())) return cause;
    }
    if (const absl::Status status = Place(op); !status.ok()) return Blame(batch_, index, status);
    auto lowered = (*registered)
                       ->Lower(out_.graph, operands_, op.attributes,
                               {measurement ? &*measurement : nullptr, &setting_.machine.traces()});
    if (!lowered.ok()) return Blame(batch_, index, lowered.status());
    if (lowered->waits) {
      for (const graph::Value value : lowered->values) {
        out_.barrier.push_back(Store(value.id(), Layout::kAny));
      }
      return nullptr;
    }
    if (!resumes && StopsToMerge(op, lowered->values.size())) return nullptr;
    const absl::Status status = DefineResults(op, **registered, lowered->values, results);
    return status.ok() ? nullptr : Blame(batch_, index, status);
  }

  absl::Status DefineResults(const Batch::Op& op, const ops::RegisteredOp& registered,
                             graph::Values& values, absl::InlinedVector<NodeId, 2>& results) {
    absl::Status status = CheckResultCount(op, values.size());
    std::vector<NodeId> restoring;
    if (status.ok() && op.replace > 0) {
      status = graph::Catch(
          [&] { restoring = RestoreOnFailure(registered, operands_, values, op.replace); });
    }
    for (size_t i = 0; i < values.size() && status.ok(); ++i) {
      Define(op.results[i], values[i].id());
      results.push_back(i < restoring.size() ? restoring[i] : values[i].id());
    }
    return status;
  }

  // Null unless the op calls a program with a batch axis.
  static std::shared_ptr<const ops::Program> BatchedProgram(const Batch::Op& op) {
    for (const auto& [name, attribute] : op.attributes) {
      const auto* named = std::get_if<ops::NamedProgram>(&attribute);
      if (named && named->program->text().batching && op.name == "call") return named->program;
    }
    return nullptr;
  }

  int64_t EntriesFor(const ops::Program& program) const {
    return std::get<graph::Value>(operands_[0]).shape()[program.text().batching.value().axis];
  }

  // Ends the segment at a call that has been found right, if it may run with others. One caller's
  // loop could hold up the rest for ever.
  bool StopsToMerge(const Batch::Op& op, size_t results) {
    const auto program = carryover_.may_merge ? BatchedProgram(op) : nullptr;
    const auto is_tensor = [](const ops::Operand& x) {
      return std::holds_alternative<graph::Value>(x);
    };
    if (program == nullptr || HasLoop(out_.graph, out_.graph.op_start) || op.replace > 0 ||
        op.results.size() != results || !std::ranges::all_of(operands_, is_tensor)) {
      return false;
    }
    const int64_t entries = EntriesFor(*program);
    if (entries == 0 || entries >= kMostMergedEntries) return false;
    out_.mergeable = {program, std::get<graph::Value>(operands_[0]).node().device, entries};
    for (const ops::Operand& operand : operands_) {
      out_.barrier.push_back(Store(std::get<graph::Value>(operand).id(), Layout::kAny));
    }
    return true;
  }

  // Copies, so that each session holds and pays for its own entries alone.
  void TakePortion(const Batch::Op& op, const Portion& portion,
                   absl::InlinedVector<NodeId, 2>& results) {
    const auto program = BatchedProgram(op);
    const auto axis = static_cast<int>(program->text().batching.value().axis);
    const int64_t entries = EntriesFor(*program);
    for (size_t i = 0; i < portion.results.size(); ++i) {
      const graph::Value all(out_.graph, std::get<NodeId>(Import(0, portion.results[i])));
      const bool was_alone = all.shape()[axis] == entries;
      results.push_back(
          (was_alone ? all : Copy(SliceAxis(all, axis, portion.first, entries))).id());
      Define(op.results[i], results.back());
    }
  }

  // Gives the op that waited what it waited for, or says why that is missing.
  CausePtr Resume(ops::Measurement& measurement) {
    for (const Entry& entry : carryover_.measured) {
      if (const auto* cause = std::get_if<CausePtr>(&entry)) return *cause;
    }
    measurement.size = carryover_.size;
    for (const Entry& entry : std::span(carryover_.measured).subspan(1)) {
      measurement.carried.emplace_back(out_.graph, std::get<NodeId>(Import(0, entry)));
    }
    return nullptr;
  }

  Lowering::Stored Store(const Binding& binding, Layout layout, bool is_fetched = false) {
    const auto* node = std::get_if<NodeId>(&binding);
    if (node == nullptr) return {binding};
    out_.results.push_back({.node = *node, .layout = layout, .is_fetched = is_fetched});
    return {binding, out_.results.size() - 1};
  }

  void AddOutputs() {
    int64_t room = kMaxFetchBytes;
    for (auto [handle, want] : batch_.outputs) {
      const Binding* found = Find(handle);
      const Binding binding = found != nullptr ? *found : MakeCause(UnknownHandle(handle));
      if (const auto* node = std::get_if<NodeId>(&binding);
          node && want == Batch::Want::kElements) {
        const int64_t bytes = out_.graph[*node].type.bytes();
        if (bytes <= room) {
          room -= bytes;
        } else {
          want = Batch::Want::kType;
        }
      }
      const bool is_fetched = want == Batch::Want::kElements || want == Batch::Want::kTensor;
      out_.outputs.push_back(
          {want, Store(binding, is_fetched ? Layout::kRowMajor : Layout::kGapless, is_fetched)});
    }
  }

  // In the order of their definitions, so that equal batches give equal plans.
  void AddKept() {
    for (const auto& [name, defined] : bound_) {
      const bool kept = scope_.names[name].kind == Kind::kKept;
      if (kept || (!out_.is_last() && carryover_.last_reads[name] >= carryover_.next_op)) {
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
  Carryover& carryover_;
  CausePtr doom_;
  // By name; kNoNode until the segment defines it or first reads it.
  std::vector<Binding>& bindings_;
  // Those names, and whether it defined them.
  std::vector<std::pair<Handle, bool>> bound_;
  std::vector<ops::Operand> operands_;
  Lowering out_;
};

}  // namespace

std::optional<int> Lowering::OpOf(NodeId node) const {
  const auto op = std::ranges::upper_bound(ops, node, {}, &Op::end);
  if (op == ops.end() || graph[node].primitive == graph::Primitive::kInput) return std::nullopt;
  return first_op + static_cast<int>(op - ops.begin());
}

Lowering Lower(const Batch& batch, const Scope& scope, const Setting& setting, Carryover& carryover,
               const absl::Status& doom) {
  auto lowering = Lowerer(batch, scope, setting, carryover, doom).Run();
  if (!lowering.ok()) lowering = Lowerer(batch, scope, setting, carryover, lowering.status()).Run();
  return *std::move(lowering);
}

}  // namespace tensord::runtime
