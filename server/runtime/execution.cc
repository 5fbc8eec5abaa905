#include "server/runtime/execution.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "server/graph/error.h"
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
      error_slots_(error_slots) {}

Execution::~Execution() = default;

void Execution::Start(std::vector<Storage> inputs, std::span<const uint64_t> scalars, int guarded) {
  queues_.SendWrites();
  next_ = settled_ = 0;
  scalars_ = scalars;
  guarded_ = guarded;
  storage_ = std::move(inputs);
  spoiled_.assign(plan_.buffer_count, false);
  for (size_t i = 0; i < storage_.size(); ++i) spoiled_[i] = storage_[i].buffer == nullptr;
  storage_.resize(plan_.buffer_count);
  for (const plan::BufferId id : plan_.unused_inputs) Free(id);

  offsets_.reserve(plan_.offsets.size() + 1);
  offsets_.assign(1, 0);
  for (const plan::OffsetRule& rule : plan_.offsets) {
    const bool one = rule.scalar == plan::OffsetRule::kOne;
    const int64_t factor = one ? 1 : static_cast<int64_t>(scalars[rule.scalar]);
    offsets_.push_back(offsets_[rule.parent] + factor * rule.stride);
  }
}

// A step that pauses starts over, so all that comes before a pause can be done twice.
Pause Execution::RunStep() {
  const Step& step = plan_.steps[next_];
  if (transferred_) return Transfer(step);
  if (step.call) return invocation_ ? AdvanceCall(step) : StartCall(step);
  Queue& queue = queues_[step.device];
  if (Pause pause = queue.Throttle()) return pause;
  // There is no way back once the old value is overwritten.
  if (Pause pause = step.restores() ? Settle() : std::nullopt) return pause;
  if (Pause pause = step.origin ? queues_.Drain() : std::nullopt) return pause;
  if (Pause pause = guarded_ > 0 ? TryToCommit(step) : std::nullopt) return pause;
  if (step.companions > 0 &&
      RunTogether(std::span(plan_.steps).subspan(next_, 1 + step.companions), queue)) {
    return std::nullopt;
  }

  // Any other step runs even on what a failed check left, so that its own checks are made.
  if (step.restores() ? ReadsSpoiled(step) : ReadsMissing(step)) {
    Skip(step);
    return std::nullopt;
  }
  const absl::Status status = Reserve(step, queue);
  if (queues_.MayFindRoom(status, step.device)) return queues_.FreeMemory();
  launched_ = launched_ || status.ok();
  if (status.ok() && step.origin) {
    transferred_ = 0;
    return Transfer(step);
  }
  Conclude(step, status.ok() ? Run(step, queue) : status);
  return std::nullopt;
}

Pause Execution::Finish() {
  if (Pause pause = Settle()) return pause;
  return queues_.Drain();
}

Storage Execution::Locate(const plan::View& view) const {
  const Storage& storage = storage_[view.slot];
  return {storage.buffer, storage.offset + offsets_[view.offset]};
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
  launched_ = true;
  invocation_ = std::make_unique<Invocation>(stage_, *graph_.subgraph(step.call->subgraph),
                                             std::move(arguments), step.call->restored, caller_);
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
  for (size_t position = next_; position < plan_.steps.size(); ++position) {
    if (CannotFail(position)) continue;
    fallible_until_ = position + 1;
    return std::nullopt;
  }
  Audit& audit = caller_->audit();
  if (Pause pause = audit.Settle()) return pause;
  committed_ = audit.status().ok() && Stopped().ok() && queues_.status().ok();
  fallible_until_ = plan_.steps.size();
  if (committed_) guarded_ = 0;
  return std::nullopt;
}

// A step with a donor is elementwise or an update.
bool Execution::CannotFail(size_t position) {
  const Step& step = plan_.steps[position];
  const auto ready = [](const Executable::Kernel& kernel) {
    return kernel.compilation->program != nullptr && kernel.schedule->scratch_bytes == 0;
  };
  return step.checks.empty() && std::ranges::all_of(executable_.kernels[position], ready) &&
         FindDonor(step, 0) != nullptr;
}

absl::Status Execution::Stopped() const {
  return committed_ ? absl::OkStatus() : stage_.audience.interruption();
}

// The host waits before and after each part, so neither device needs to wait for the other's
// stream.
Pause Execution::Transfer(const Step& step) {
  if (Pause pause = queues_.Drain()) return pause;
  const int64_t done = *transferred_;
  const int64_t left = step.type.bytes() - done;
  if (const absl::Status stop = Stopped(); left == 0 || !stop.ok()) {
    transferred_.reset();
    Conclude(step, stop);
    return std::nullopt;
  }
  const auto [from, offset] = Locate(*step.origin);
  transferred_ = done + queues_.Transfer(*from, offset * SizeOf(step.type.dtype) + done,
                                         *storage_[step.output].buffer, done, left);
  return queues_.Drain();
}

// Takes all that the step needs, or nothing.
absl::Status Execution::Reserve(const Step& step, Queue& queue) {
  absl::Status status = Stopped();
  status.Update(queues_.status());
  int64_t scratch_bytes = 0;
  for (const auto& [schedule, compilation] : executable_.kernels[next_]) {
    if (compilation->program == nullptr) return compilation->done.status();
    scratch_bytes = std::max(scratch_bytes, schedule->scratch_bytes);
  }
  if (status.ok() && !step.checks.empty()) status = error_slots_.Use(step);
  if (!status.ok()) return status;

  absl::StatusOr<std::shared_ptr<Buffer>> output = FindDonor(step, guarded_);
  in_place_ = *output != nullptr;
  if (!in_place_) output = queue.Allocate(step.type.bytes());
  if (!output.ok()) return output.status();
  if (scratch_bytes > 0) {
    auto scratch = queue.Allocate(scratch_bytes);
    if (!scratch.ok()) {
      queue.Retire(*std::move(output));
      return scratch.status();
    }
    scratch_ = *std::move(scratch);
  }
  storage_[step.output].buffer = *std::move(output);
  return absl::OkStatus();
}

std::shared_ptr<Buffer> Execution::FindDonor(const Step& step, int guarded) {
  for (const plan::BufferId donor : step.donors) {
    const std::shared_ptr<Buffer>& buffer = storage_[donor].buffer;
    if (donor < guarded || buffer == nullptr || buffer->bytes() != step.type.bytes()) continue;
    if (queues_[step.device].IsSoleHolder(buffer)) return buffer;
  }
  return nullptr;
}

absl::Status Execution::Run(const Step& step, Queue& queue) {
  // An update must not stop half way through the old value.
  const auto interruption = [&] { return step.base && in_place_ ? absl::OkStatus() : Stopped(); };
  const auto start = [&](const plan::Launch& launch, const Executable::Kernel& kernel) {
    arguments_.clear();
    const kernels::LaunchArgs args = Bind(launch, kernel, step.device, interruption);
    return queue.Launch(*kernel.compilation->program, {&args, 1}, launch.work());
  };
  const Executable::Kernels& kernels = executable_.kernels[next_];
  absl::Status status;
  if (step.base_copy() && !in_place_) status = start(*step.base_copy(), kernels.back());
  for (size_t i = 0; i < step.launches.size() && status.ok(); ++i) {
    status = start(step.launches[i], kernels[i]);
  }
  queues_.Retire(std::move(scratch_));
  if (step.fallback && !step.launches.empty()) queue.lane().account->Add(Counter::kCpuFallbacks);
  if (!absl::IsFailedPrecondition(status)) return status;
  return graph::MakeError(graph::ErrorKind::kLinalg, std::string(status.message()));
}

// False if anything stands in the way. The steps then run singly, and each meets its own fate.
bool Execution::RunTogether(std::span<const Step> steps, Queue& queue) {
  if (!ReserveTogether(steps, queue)) {
    for (const Step& step : steps) queue.Retire(std::move(storage_[step.output].buffer));
    return false;
  }
  const auto interruption = [&] { return Stopped(); };
  arguments_.clear();
  arguments_.reserve(
      std::transform_reduce(steps.begin(), steps.end(), size_t{0}, std::plus(),
                            [](const Step& step) { return step.launches[0].operands.size(); }));
  std::vector<kernels::LaunchArgs> launches;
  launches.reserve(steps.size());
  double work = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const plan::Launch& launch = steps[i].launches[0];
    launches.push_back(
        Bind(launch, executable_.kernels[next_ + i][0], steps[i].device, interruption));
    work += launch.work();
  }
  launched_ = true;
  const absl::Status status =
      queue.Launch(*executable_.kernels[next_][0].compilation->program, launches, work);
  queues_.Retire(std::move(scratch_));
  for (const Step& step : steps) Conclude(step, status);
  return true;
}

bool Execution::ReserveTogether(std::span<const Step> steps, Queue& queue) {
  if (!Stopped().ok() || !queues_.status().ok()) return false;
  const auto allocate = [&](std::shared_ptr<Buffer>& buffer, int64_t bytes) {
    buffer = queue.Allocate(bytes).value_or(nullptr);
    return buffer != nullptr;
  };
  int64_t scratch_bytes = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& [schedule, compilation] = executable_.kernels[next_ + i][0];
    if (compilation->program == nullptr || ReadsMissing(steps[i])) return false;
    if (!allocate(storage_[steps[i].output].buffer, steps[i].type.bytes())) return false;
    scratch_bytes = std::max(scratch_bytes, schedule->scratch_bytes);
  }
  return scratch_bytes == 0 || allocate(scratch_, scratch_bytes);
}

kernels::LaunchArgs Execution::Bind(const plan::Launch& launch, const Executable::Kernel& kernel,
                                    graph::DeviceId device, kernels::Interruption interruption) {
  for (const plan::View& view : launch.operands) arguments_.push_back(Bind(view, device));
  return {{launch.shape, launch.row_rank, std::span(arguments_).last(launch.operands.size()),
           Bind(launch.output, device), launch.k, launch.parameters},
          *kernel.schedule,
          scratch_ ? &scratch_->memory() : nullptr,
          interruption};
}

kernels::Argument Execution::Bind(const plan::View& view, graph::DeviceId device) const {
  switch (view.source) {
    case ir::Source::kScalar:
      return {.scalar = scalars_[view.slot]};
    case ir::Source::kErrorSlot:
      return {.memory = &error_slots_.memory(device), .offset = view.slot};
    case ir::Source::kPosition:
      return {.strides = &view.strides, .offset = offsets_[view.offset]};
    case ir::Source::kBuffer:
      break;
  }
  const Storage& storage = storage_[view.slot];
  return {&view.strides, view.index_stride, &storage.buffer->memory(),
          storage.offset + offsets_[view.offset]};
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

void Execution::MoveOn(const Step& step) {
  for (const plan::BufferId id : step.frees) Free(id);
  ++next_;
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
