#include "server/runtime/execution.h"

#include <algorithm>

#include "server/runtime/invocation.h"

namespace tensord::runtime {

using plan::Step;

Execution::Execution(Stage& stage, const Executable& executable, const graph::Graph& graph,
                     ErrorSlots& error_slots, const Invocation* caller)
    : stage_(stage),
      queues_(stage.queues),
      executable_(executable),
      plan_(executable.plan),
      graph_(graph),
      caller_(caller),
      outlook_(std::ssize(plan_.steps), caller != nullptr && caller->loops(),
               caller != nullptr ? &caller->outlook() : nullptr),
      step_run_(stage, executable, graph, bindings_, error_slots, outlook_),
      error_slots_(error_slots) {}

Execution::~Execution() = default;

void Execution::Start(std::vector<Storage> inputs, std::span<const uint64_t> scalars, int guarded) {
  next_ = settled_ = 0;
  bindings_.scalars = scalars;
  guarded_ = guarded;
  storage_ = std::move(inputs);
  spoiled_.assign(plan_.buffer_count, false);
  for (plan::BufferId id = 0; id < std::ssize(storage_); ++id) {
    spoiled_[id] = storage_[id].buffer == nullptr;
    Expect(id, plan_.buffers[id].first_read);
  }
  step_run_.Rewind();
  storage_.resize(plan_.buffer_count);
  for (const plan::BufferId id : plan_.unused_inputs) Free(id);

  std::vector<int64_t>& offsets = bindings_.offsets;
  offsets.reserve(plan_.offsets.size() + 1);
  offsets.assign(1, 0);
  for (const plan::OffsetRule& rule : plan_.offsets) {
    const bool one = rule.scalar == plan::OffsetRule::kOne;
    const int64_t factor = one ? 1 : static_cast<int64_t>(scalars[rule.scalar]);
    offsets.push_back(offsets[rule.parent] + factor * rule.stride);
  }
}

// A step that pauses before it is under way starts over, so all up to there can be done twice.
Pause Execution::RunStep() {
  const Step& step = plan_.steps[next_];
  if (step_run_.under_way()) return AdvanceStep(step);
  if (step.call) return invocation_ ? AdvanceCall(step) : StartCall(step);
  if (Pause pause = step.on_host ? std::nullopt : queues_.Throttle(step.device)) return pause;
  // There is no way back once the old value is overwritten.
  if (Pause pause = step.restores() ? Settle() : std::nullopt) return pause;
  if (Pause pause = guarded_ > 0 ? TryToCommit(step) : std::nullopt) return pause;
  const auto party = std::span(plan_.steps).subspan(next_, 1 + step.companions);
  const auto misses = [&](const Step& one) { return ReadsMissing(one); };
  if (party.size() > 1 && std::ranges::none_of(party, misses) && step_run_.RunTogether(next_)) {
    for (const Step& one : party) Conclude(one, absl::OkStatus());
    return std::nullopt;
  }

  // Any other step runs even on what a failed check left, so that its own checks are made.
  if (step.restores() ? ReadsSpoiled(step) : ReadsMissing(step)) {
    Skip(step);
    return std::nullopt;
  }
  step_run_.Start(next_, FindDonor(step, guarded_), committed_);
  return AdvanceStep(step);
}

Pause Execution::AdvanceStep(const Step& step) {
  if (Pause pause = step_run_.Advance()) return pause;
  Conclude(step, step_run_.status());
  return std::nullopt;
}

Pause Execution::Finish() {
  if (Pause pause = Settle()) return pause;
  return queues_.Drain();
}

std::vector<Storage> Execution::TakeResults() {
  std::vector<Storage> results;
  results.reserve(plan_.results.size());
  for (const plan::View& view : plan_.results) results.push_back(Locate(view));
  for (const plan::View& view : plan_.results) {
    if (view.slot >= guarded_) storage_[view.slot] = {};
  }
  return results;
}

std::optional<std::vector<Storage>> Execution::Abandon() {
  for (plan::BufferId id = 0; id < std::ssize(storage_); ++id) Free(id);
  held_.clear();
  if (committed_) return std::nullopt;
  storage_.resize(guarded_);
  return std::move(storage_);
}

// Whether it restores depends on its arguments' checks, and so may whether it ever ends.
Pause Execution::StartCall(const Step& step) {
  if (Pause pause = caller_ == nullptr ? Settle() : std::nullopt) return pause;
  std::vector<Storage> arguments;
  for (const plan::View& view : step.call->arguments) arguments.push_back(Locate(view));
  // The subgraph may overwrite what it reads last.
  for (const plan::BufferId id : step.frees) Free(id);
  if (ReadsSpoiled(step)) {
    FailCall(step, std::move(arguments));
    return std::nullopt;
  }
  called_ = true;
  invocation_ =
      std::make_unique<Invocation>(stage_, *graph_.subgraph(step.call->subgraph),
                                   std::move(arguments), step.call->restored, caller_, outlook_);
  return std::nullopt;
}

Pause Execution::AdvanceCall(const Step& step) {
  if (Pause pause = invocation_->Advance(); pause || !invocation_->done()) return pause;
  const std::unique_ptr<Invocation> invocation = std::move(invocation_);
  std::vector<Storage> results = invocation->TakeResults();
  if (!invocation->status().ok()) {
    faults_.emplace_back(step.node, invocation->status());
    FailCall(step, std::move(results));
    return std::nullopt;
  }
  std::move(results.begin(), results.begin() + step.call->result_count,
            storage_.begin() + step.output);
  for (Storage& unneeded : results) queues_.Retire(std::move(unneeded.buffer));
  MoveOn(step);
  return std::nullopt;
}

void Execution::FailCall(const Step& step, std::vector<Storage> restored) {
  const auto count = std::min(
      {step.call->restored, step.call->result_count, static_cast<int32_t>(restored.size())});
  for (int32_t i = 0; i < step.call->result_count; ++i) {
    spoiled_[step.output + i] = i >= count || spoiled_[step.call->arguments[i].slot];
    if (i < count) storage_[step.output + i] = std::move(restored[i]);
  }
  for (Storage& rest : restored) queues_.Retire(std::move(rest.buffer));
  MoveOn(step);
  settled_ = next_;
}

// Lifts the guard at the first step that could use it, if all that remains is sure to succeed. An
// optimiser's updates, which come last, then take no memory.
Pause Execution::TryToCommit(const Step& step) {
  const auto guarded = [&](plan::BufferId id) { return id < guarded_; };
  if (next_ < fallible_until_ || std::ranges::none_of(step.donors, guarded)) return std::nullopt;
  std::vector<BlockPtr> held;
  for (size_t position = next_; position < plan_.steps.size(); ++position) {
    if (CannotFail(position, held)) continue;
    fallible_until_ = position + 1;
    return std::nullopt;
  }
  Audit& audit = caller_->audit();
  if (Pause pause = audit.Settle()) return pause;
  committed_ = audit.status().ok() && stage_.audience.interruption().ok() && queues_.status().ok();
  fallible_until_ = plan_.steps.size();
  if (!committed_) return std::nullopt;
  guarded_ = 0;
  held_ = std::move(held);
  return std::nullopt;
}

// A step with a donor is elementwise or an update. One that reads only what lies where it runs,
// or what such steps write there, needs no memory.
bool Execution::CannotFail(size_t position, std::vector<BlockPtr>& held) {
  const Step& step = plan_.steps[position];
  const auto ready = [](const Executable::Kernel& kernel) {
    return kernel.compilation->program != nullptr && kernel.schedule->scratch_bytes == 0;
  };
  const auto at_hand = [&](plan::BufferId id) {
    const Buffer* buffer = storage_[id].buffer.get();
    if (buffer == nullptr || buffer->residency() == nullptr) return true;
    const Queue& queue = queues_[step.on_host ? stage_.lanes.machine().host() : step.device];
    return held.emplace_back(buffer->residency()->BlockAtHand(*buffer, queue)) != nullptr;
  };
  return step.checks.empty() && step.on_host == plan_.steps[next_].on_host &&
         std::ranges::all_of(executable_.kernels[position], ready) &&
         FindDonor(step, 0) != nullptr && std::ranges::all_of(step.reads, at_hand);
}

std::shared_ptr<Buffer> Execution::FindDonor(const Step& step, int guarded) {
  for (const plan::BufferId donor : step.donors) {
    const std::shared_ptr<Buffer>& buffer = storage_[donor].buffer;
    if (donor < guarded || buffer == nullptr || buffer->bytes() != step.type.bytes()) continue;
    if (queues_.IsSoleHolder(buffer)) return buffer;
  }
  return nullptr;
}

void Execution::Conclude(const Step& step, const absl::Status& status) {
  if (!status.ok()) {
    faults_.emplace_back(step.node, status);
    return Skip(step);
  }
  if (ReadsSpoiled(step)) Spoil(step);
  MoveOn(step);
}

void Execution::Skip(const Step& step) {
  queues_.Retire(std::move(storage_[step.output].buffer));
  if (step.restores()) storage_[step.output] = Locate(step.base->view);
  Spoil(step);
  MoveOn(step);
}

void Execution::Free(plan::BufferId buffer) {
  if (buffer >= guarded_) queues_.Retire(std::move(storage_[buffer].buffer));
}

void Execution::Expect(plan::BufferId buffer, int32_t step) {
  if (Buffer* own = storage_[buffer].buffer.get()) own->Expect(outlook_.At(step));
}

void Execution::MoveOn(const Step& step) {
  for (size_t i = 0; i < step.reads.size(); ++i) Expect(step.reads[i], step.next_reads[i]);
  for (plan::BufferId id = step.output; id < step.output_end(); ++id) {
    Expect(id, plan_.buffers[id].first_read);
  }
  for (const plan::BufferId id : step.frees) Free(id);
  ++next_;
  if (done() && faults_.empty() && !step_run_.was_refused() && !executable_.proven) {
    executable_.proven = true;
  }
}

bool Execution::ReadsSpoiled(const Step& step) const {
  return std::ranges::any_of(step.reads, [&](plan::BufferId buffer) { return spoiled_[buffer]; });
}

bool Execution::ReadsMissing(const Step& step) const {
  return std::ranges::any_of(step.reads, [&](plan::BufferId id) { return !storage_[id].buffer; });
}

void Execution::Spoil(const Step& step) {
  spoiled_[step.output] = !step.restores() || spoiled_[step.base->view.slot];
}

// Reads the checks of the steps that have run. Until then, the steps after a failed one have run
// too, harmlessly: a stray index was replaced by 0.
Pause Execution::Settle() {
  if (reading_checks_ || error_slots_.Read()) {
    reading_checks_ = true;
    if (Pause pause = queues_.Drain()) return pause;
    reading_checks_ = false;
    for (size_t i = settled_; i < next_; ++i) Judge(plan_.steps[i]);
  }
  settled_ = next_;
  return std::nullopt;
}

void Execution::Judge(const Step& step) {
  if (ReadsSpoiled(step)) Spoil(step);
  for (const int32_t slot : step.checks) {
    absl::Status verdict = error_slots_.Verdict(slot);
    if (verdict.ok()) continue;
    faults_.emplace_back(plan_.checks[slot].node, std::move(verdict));
    Spoil(step);
  }
}

}  // namespace tensord::runtime
