#include "server/runtime/execution.h"

#include <algorithm>

#include "server/graph/error.h"

namespace tensord::runtime {

using plan::Step;

Execution::Execution(Lane& lane, std::shared_ptr<const Executable> executable,
                     std::vector<Storage> inputs, std::span<const uint64_t> scalars,
                     Interruption interruption)
    : lane_(lane),
      executable_(std::move(executable)),
      plan_(executable_->plan),
      scalars_(scalars),
      interruption_(std::move(interruption)),
      storage_(std::move(inputs)),
      spoiled_(plan_.buffer_count) {
  for (size_t i = 0; i < storage_.size(); ++i) spoiled_[i] = storage_[i].buffer == nullptr;
  storage_.resize(plan_.buffer_count);
  for (const plan::BufferId unused : plan_.unused_inputs) storage_[unused] = {};

  offsets_.reserve(plan_.offsets.size() + 1);
  offsets_.push_back(0);
  for (const plan::OffsetRule& rule : plan_.offsets) {
    const bool one = rule.scalar == plan::OffsetRule::kOne;
    const int64_t factor = one ? 1 : static_cast<int64_t>(scalars[rule.scalar]);
    offsets_.push_back(offsets_[rule.parent] + factor * rule.stride);
  }
}

void Execution::RunStep() {
  const Step& step = plan_.steps[next_];
  // There is no way back once the old value is overwritten.
  if (step.restores()) Settle();
  // Any other step runs even on what a failed check left, so that its own checks are made.
  if (step.restores() ? ReadsSpoiled(step) : ReadsMissing(step)) return Conclude(step, false);
  if (ReadsSpoiled(step)) Spoil(step);
  absl::Status status = interruption_();
  if (status.ok()) status = Run(step, executable_->programs[next_]);
  if (!status.ok()) faults_.emplace_back(step.node, status);
  Conclude(step, status.ok());
}

std::vector<Execution::Fault> Execution::Finish() {
  Settle();
  if (const absl::Status status = lane_.stream->Submit().Wait(); !status.ok()) {
    for (const Step& step : plan_.steps) faults_.emplace_back(step.node, status);
  }
  return std::move(faults_);
}

Storage Execution::Locate(const plan::View& view) const {
  const Storage& storage = storage_[view.slot];
  return {storage.buffer, storage.offset + offsets_[view.offset]};
}

absl::Status Execution::Run(const Step& step, const Executable::Programs& programs) {
  if (!step.checks.empty()) {
    if (absl::Status status = ClearErrorSlots(); !status.ok()) return status;
    checks_pending_ = true;
  }
  std::shared_ptr<Buffer>& output = storage_[step.output].buffer;
  output = FindDonor(step);
  const bool overwrites_base = step.base && output != nullptr;
  absl::Status status;
  if (output == nullptr) {
    auto fresh = lane_.engine.pool().Allocate(step.type.bytes(), lane_.account);
    if (!fresh.ok()) return fresh.status();
    output = *std::move(fresh);
    if (step.base && step.type.size() > 0)
      status = Launch(step.base->copy, *programs.back(), interruption_);
  }
  // An update must not stop half way through the old value.
  const auto interruption = [&] { return overwrites_base ? absl::OkStatus() : interruption_(); };
  for (size_t i = 0; i < step.launches.size() && status.ok(); ++i) {
    status = Launch(step.launches[i], *programs[i], interruption);
  }
  return status;
}

absl::Status Execution::ClearErrorSlots() {
  if (error_slots_ != nullptr) return absl::OkStatus();
  const std::vector<std::byte> zeros(plan_.checks.size() * sizeof(int64_t));
  auto slots = lane_.engine.pool().Allocate(std::ssize(zeros), lane_.account);
  if (!slots.ok()) return slots.status();
  error_slots_ = *std::move(slots);
  return lane_.stream->Write(zeros, {error_slots_->memory()});
}

std::shared_ptr<Buffer> Execution::FindDonor(const Step& step) const {
  for (const plan::BufferId donor : step.donors) {
    // Counting after the copy orders our writes after the reads of whoever let go last.
    std::shared_ptr<Buffer> buffer = storage_[donor].buffer;
    if (buffer.use_count() == 2 && buffer->bytes() == step.type.bytes()) return buffer;
  }
  return nullptr;
}

absl::Status Execution::Launch(const plan::Launch& launch, const kernels::Program& program,
                               kernels::Interruption interruption) {
  arguments_.clear();
  for (const plan::View& operand : launch.operands) arguments_.push_back(Bind(operand));
  lane_.account->Add(Counter::kKernelLaunches);
  return lane_.stream->Launch(program, {launch.shape, launch.row_rank, arguments_,
                                        Bind(launch.output), launch.k, interruption});
}

kernels::Argument Execution::Bind(const plan::View& view) const {
  switch (view.source) {
    case ir::Source::kScalar:
      return {.scalar = scalars_[view.slot]};
    case ir::Source::kErrorSlot:
      return {.memory = &error_slots_->memory(), .offset = view.slot};
    case ir::Source::kPosition:
      return {.offset = offsets_[view.offset], .strides = &view.strides};
    case ir::Source::kBuffer:
      break;
  }
  const Storage& storage = storage_[view.slot];
  return {&storage.buffer->memory(), storage.offset + offsets_[view.offset], &view.strides,
          view.index_stride};
}

void Execution::Conclude(const Step& step, bool succeeded) {
  if (!succeeded) {
    storage_[step.output] = step.restores() ? Locate(step.base->view) : Storage();
    Spoil(step);
  }
  for (const plan::BufferId buffer : step.frees) storage_[buffer] = {};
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
void Execution::Settle() {
  const size_t first = std::exchange(settled_, next_);
  if (!std::exchange(checks_pending_, false)) return;
  const std::span steps(plan_.steps.data() + first, next_ - first);

  // Slots are numbered in the order of the steps.
  std::vector<int32_t> slots;
  for (const Step& step : steps) slots.insert(slots.end(), step.checks.begin(), step.checks.end());
  std::vector<int64_t> offenders(slots.size());
  absl::Status status = lane_.stream->Read({error_slots_->memory(), slots[0] * int64_t{8}},
                                           std::as_writable_bytes(std::span(offenders)));
  status.Update(lane_.stream->Submit().Wait());

  for (const Step& step : steps) {
    if (ReadsSpoiled(step)) Spoil(step);
    for (const int32_t slot : step.checks) {
      const int64_t index = offenders[slot - slots[0]];
      if (index == 0 && status.ok()) continue;
      const plan::Check& check = plan_.checks[slot];
      const std::string message = fmt::format("index {} is out of range for an axis of {} elements",
                                              index, scalars_[check.side]);
      faults_.emplace_back(
          check.node, status.ok() ? graph::MakeError(graph::ErrorKind::kIndex, message) : status);
      Spoil(step);
    }
  }
}

}  // namespace tensord::runtime
