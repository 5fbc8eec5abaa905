#include "server/runtime/batch_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "server/runtime/circumstances.h"
#include "server/runtime/transfer.h"

namespace tensord::runtime {
namespace {

// A brief turn may plan this many ops and handles, and do this much work: tens of microseconds.
constexpr size_t kBriefItems = 128;
constexpr int64_t kBriefBytes = 1 << 20;
constexpr double kBriefWork = 1 << 18;

int64_t InlineBytes(const Batch& batch) {
  int64_t bytes = 0;
  for (const Batch::Input& input : batch.inputs) bytes += std::ssize(input.data);
  return bytes;
}

bool HasFewItems(const Batch& batch) {
  size_t items = batch.inputs.size() + batch.outputs.size() + batch.release.size();
  if (items + batch.ops.size() > kBriefItems) return false;
  for (const Batch::Op& op : batch.ops) items += 1 + op.operands.size();
  return items <= kBriefItems;
}

}  // namespace

// A batch is queued behind one that a GPU is still running, so that the GPU never idles between
// them. But it waits for one that may be reading what it could overwrite, and keeps no large copy
// waiting.
BatchRun::BatchRun(Batch& batch, Scope& scope, Lanes& lanes, const Setting& setting,
                   Predecessors predecessors, Audience audience)
    : batch_(batch),
      scope_(scope),
      lanes_(lanes),
      setting_(setting),
      inline_bytes_(InlineBytes(batch)),
      small_(inline_bytes_ <= kBriefBytes && HasFewItems(batch) && !scope.uses_programs),
      start_after_(scope.consumes || inline_bytes_ > kSmallCopyBytes ? predecessors.last
                                                                     : predecessors.before_last),
      end_after_(predecessors.last),
      stage_{lanes, {lanes, std::move(predecessors.all)}, std::move(audience), batch.optimize} {
  carryover_.may_merge = batch.optimize && !batch.is_merged;
  if (!stage_.audience.watch) return;
  stage_.audience.watch = [this, watch = std::move(stage_.audience.watch)](LoopProgress progress) {
    progress.op = *lowering_.OpOf(execution_->node());
    watch(std::move(progress));
  };
}

Pause BatchRun::Advance(Task::Turn turn) {
  if (merged_call_) {
    if (Pause pause = merged_call_->Advance(turn)) return pause;
    carryover_.portion = merged_call_->TakePortion();
    merged_call_.reset();
  }
  if (Pause pause = RunSegment(turn)) return pause;
  if (!lowering_.is_last()) {
    CrossBarrier(Judge());
    return kernels::Fence();
  }
  if (!end_after_.passed()) return end_after_;
  Conclude(Judge());
  return std::nullopt;
}

Pause BatchRun::RunSegment(Task::Turn turn) {
  stage_.turn = turn;
  const bool brief = turn == Task::Turn::kBrief;
  if (brief && !small_) return kernels::Fence();
  if (!preparation_) {
    if (Pause pause = scope_.AwaitImports()) return pause;
    Plan();
  }
  if (!execution_) {
    if (Pause pause = preparation_->Advance(turn, interruption_)) return pause;
    if (!planning_) planning_ = Clock::now() - planning_since_;
    if (!start_after_.passed()) return start_after_;
    if (Pause pause = StoreInputs()) return pause;
    Start();
  }
  if (brief && !execution_->done() && preparation_->executable()->host_work > kBriefWork) {
    return kernels::Fence();
  }
  if (!std::exchange(started_, true)) NoteWait(*planning_);
  if (Pause pause = execution_->done() ? std::nullopt : RunSteps()) return pause;
  if (!std::exchange(reading_, true)) lowering_.is_last() ? ReadOutputs() : ReadSize();
  return execution_->Finish();
}

void BatchRun::Plan() {
  planning_since_ = Clock::now();
  lowering_ = Lower(batch_, scope_, setting_, carryover_, interruption_());
  carryover_.portion.reset();
  // From here the lowering may be a buffer's only holder, which lets a kernel overwrite it.
  if (lowering_.is_last()) scope_.DropCells();
  for (const size_t name : lowering_.spent) scope_.names[name].cell.reset();
  preparation_.emplace(lanes_.machine(), lowering_.graph, lowering_.graph.Structure(),
                       lowering_.results, batch_.optimize,
                       CircumstancesOf(lanes_.machine(), lowering_), lanes_.account());
}

Pause BatchRun::StoreInputs() {
  while (inputs_.size() < lowering_.inputs.size()) {
    auto& [handle, node, source] = lowering_.inputs[inputs_.size()];
    const graph::DeviceId device = lowering_.graph[node].device;
    auto* resident = std::get_if<Storage>(&source);
    auto stored = resident
                      ? std::move(*resident)
                      : Store(batch_.inputs[std::get<1>(source) - batch_.inputs.data()], device);
    if (queues_.MayFindRoom(stored.status())) {
      if (Pause pause = queues_.FreeMemory()) return pause;
      continue;
    }
    if (!stored.ok()) input_faults_.emplace_back(node, stored.status());
    inputs_.push_back(std::move(stored).value_or(Storage()));
  }
  return std::nullopt;
}

void BatchRun::Start() {
  const Executable& executable = *preparation_->executable();
  error_slots_.emplace(executable.plan, lowering_.graph, queues_);
  execution_.emplace(stage_, executable, lowering_.graph, *error_slots_);
  execution_->Start(std::exchange(inputs_, {}), lowering_.graph.scalars());
}

void BatchRun::NoteWait(Clock::duration planning) {
  const Clock::time_point now = Clock::now();
  result_.queued = now - arrival_ - planning;
  const std::shared_ptr<Profile> profile = lanes_.account().profile();
  if (profile == nullptr) return;
  using Kind = Profile::Span::Kind;
  const std::string name = fmt::format("batch {}", batch_.sequence);
  profile->Add({Kind::kQueued, batch_.stream, {}, name, arrival_, now});
  profile->Add(
      {Kind::kPlanning, batch_.stream, {}, name, planning_since_, planning_since_ + planning});
}

absl::StatusOr<Storage> BatchRun::Store(Batch::Input& input, graph::DeviceId device) {
  const auto bytes = std::as_writable_bytes(std::span(input.data));
  if (input.type.dtype == ir::DType::kBool) NormalizeBooleans(bytes);
  auto buffer = queues_.NewBuffer(device, input.type.bytes(), bytes,
                                  lanes_.machine().traits()[device].is_automatic);
  if (!buffer.ok()) return buffer.status();
  lanes_.account().Add(Counter::kBytesToDevice, input.type.bytes());
  return Storage{*std::move(buffer)};
}

Pause BatchRun::RunSteps() {
  const Clock::time_point start = Clock::now();
  Pause pause;
  for (Clock::time_point now = start; !pause && !execution_->done();) {
    const Clock::duration yielded = kernels::ThreadPool::TimeYielded();
    pause = execution_->RunStep();
    const Clock::time_point before = std::exchange(now, Clock::now());
    queues_.EndStep(now - before - (kernels::ThreadPool::TimeYielded() - yielded));
    if (!pause && !execution_->done() && now - start > Task::kFullTurn) pause = kernels::Fence();
  }
  queues_.BookWork();
  return pause;
}

Tensor BatchRun::ResultTensor(const Lowering::Stored& value) const {
  const plan::View& view = preparation_->executable()->plan.results[value.result];
  const graph::Node& node = lowering_.graph[std::get<graph::NodeId>(value.binding)];
  return {node.type, view.strides, execution_->Locate(view), node.device};
}

// Before it is known which outputs are good, so that they and the checks come back in one copy.
void BatchRun::ReadOutputs() {
  result_.outputs.resize(lowering_.outputs.size());
  for (size_t i = 0; i < lowering_.outputs.size(); ++i) {
    const auto& [want, value] = lowering_.outputs[i];
    BatchResult::Output& output = result_.outputs[i];
    output.handle = scope_.names[batch_.outputs[i].handle].handle;
    if (std::holds_alternative<CausePtr>(value.binding)) continue;
    Tensor tensor = ResultTensor(value);
    if (tensor.storage.buffer == nullptr) continue;
    if (want == Batch::Want::kTensor || want == Batch::Want::kStrided) {
      output.value = std::move(tensor);
    } else if (want == Batch::Want::kType) {
      output.value = tensor.type;
      output.device = lanes_.machine().names()[tensor.device];
    } else {
      output.value = BatchResult::Elements{tensor.type, std::string(tensor.type.bytes(), '\0')};
      const std::span data(std::get<BatchResult::Elements>(output.value).data);
      queues_.Read(*tensor.storage.buffer, tensor.first_byte(), std::as_writable_bytes(data));
      lanes_.account().Add(Counter::kBytesFromDevice, std::ssize(data));
    }
  }
}

void BatchRun::ReadSize() {
  if (lowering_.mergeable) return;
  const Tensor size = ResultTensor(lowering_.barrier[0]);
  if (size.storage.buffer == nullptr) return;
  queues_.Read(*size.storage.buffer, size.first_byte(),
               std::as_writable_bytes(std::span(&carryover_.size, 1)));
}

// Fills the cells of the segment that has run.
Verdicts BatchRun::Judge() {
  std::vector<Execution::Fault> faults = execution_->faults();
  faults.insert(faults.end(), input_faults_.begin(), input_faults_.end());
  // After a failed copy or fence any write may be half done, so if there was one, not even an
  // update can fall back on its resident input.
  const absl::Status broken = queues_.status();
  for (graph::NodeId id = 0; !broken.ok() && id < lowering_.graph.size(); ++id) {
    const graph::Node& node = lowering_.graph[id];
    const bool sent_inline = node.primitive == graph::Primitive::kInput &&
                             !std::holds_alternative<Storage>(lowering_.inputs[node.slot].source);
    if (execution_->launched() || sent_inline) faults.emplace_back(id, broken);
  }
  Verdicts verdicts(batch_, lowering_, preparation_->executable()->plan, faults);
  verdicts.Report(failures_);
  for (const auto& [name, value] : lowering_.kept) {
    std::shared_ptr<Cell>& cell = scope_.names[name].cell;
    if (cell == nullptr) cell = std::make_shared<Cell>();
    cell->entry = EntryOf(value, verdicts);
  }
  return verdicts;
}

Entry BatchRun::EntryOf(const Lowering::Stored& value, const Verdicts& verdicts) const {
  const CausePtr cause = verdicts.Of(value.binding);
  return cause ? Entry(cause) : Entry(ResultTensor(value));
}

void BatchRun::CrossBarrier(const Verdicts& verdicts) {
  for (const Lowering::Stored& value : lowering_.barrier) {
    carryover_.measured.push_back(EntryOf(value, verdicts));
  }
  // The size never arrived.
  if (const absl::Status broken = queues_.status(); !broken.ok()) {
    carryover_.measured = {Blame(batch_, carryover_.next_op, broken)};
  }
  execution_.reset();
  error_slots_.reset();
  preparation_.reset();
  stage_.prepared.clear();
  input_faults_.clear();
  reading_ = false;
  if (lowering_.mergeable) JoinLine(*lowering_.mergeable);
}

// A call that lacks an operand fails by itself.
void BatchRun::JoinLine(const Lowering::Mergeable& call) {
  carryover_.portion.emplace();
  std::vector<Tensor> operands;
  for (const Entry& entry : carryover_.measured) {
    if (!std::holds_alternative<Tensor>(entry)) return;
    operands.push_back(std::get<Tensor>(entry));
  }
  merged_call_.emplace(call, std::move(operands), stage_, setting_);
}

// There was no memory to put its elements in order, and a download needs none.
void BatchRun::ReferToDownload(size_t output) {
  const auto& [want, value] = lowering_.outputs[output];
  const Scope::Name& name = scope_.names[batch_.outputs[output].handle];
  const bool released = name.kind == Scope::Name::Kind::kTemporary ||
                        std::ranges::count(batch_.release, name.handle) > 0;
  if (want != Batch::Want::kElements || released) return;
  const graph::Node& node = lowering_.graph[std::get<graph::NodeId>(value.binding)];
  result_.outputs[output].value = node.type;
  result_.outputs[output].device = lanes_.machine().names()[node.device];
}

void BatchRun::Conclude(const Verdicts& verdicts) {
  const absl::Status broken = queues_.status();
  for (size_t i = 0; i < lowering_.outputs.size(); ++i) {
    auto& value = result_.outputs[i].value;
    if (CausePtr cause = verdicts.Of(lowering_.outputs[i].value.binding)) {
      value = std::move(cause);
    } else if (!broken.ok()) {
      value = MakeCause(broken, batch_.sequence);
    } else if (std::holds_alternative<CausePtr>(value)) {
      value = verdicts.unreadable();
      if (absl::IsResourceExhausted(verdicts.unreadable()->status)) ReferToDownload(i);
    }
  }
  result_.failures = failures_.Take();

  if (batch_.is_merged) return;
  lanes_.account().Add(Counter::kOps, std::ssize(batch_.ops));
  for (const BatchResult::Failure& failure : result_.failures) {
    lanes_.account().Add(Counter::kFailedOps, std::ssize(failure.ops));
  }
}

}  // namespace tensord::runtime
