#include "server/runtime/step_run.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "server/graph/error.h"
#include "server/runtime/excerpt.h"
#include "server/runtime/fallback_log.h"

namespace tensord::runtime {

using plan::Step;

namespace {

// By the first few ops in it.
std::string KernelName(const graph::Graph& graph, std::span<const Step> steps) {
  constexpr size_t kMostNames = 6;
  std::vector<std::string_view> names;
  const auto add = [&](graph::NodeId node) {
    const char* op = node != graph::kNoNode ? graph[node].op_name : nullptr;
    const std::string_view name = op != nullptr && *op != '\0' ? op : "copy";
    if (names.size() < kMostNames && std::ranges::count(names, name) == 0) names.push_back(name);
  };
  for (const Step& step : steps) {
    for (const plan::Launch& launch : step.launches) std::ranges::for_each(launch.nodes, add);
    add(step.node);
  }
  return fmt::to_string(fmt::join(names, " "));
}

}  // namespace

StepRun::StepRun(Stage& stage, const Executable& executable, const graph::Graph& graph,
                 Bindings& bindings, ErrorSlots& error_slots, const Outlook& outlook)
    : stage_(stage),
      executable_(executable),
      graph_(graph),
      bindings_(bindings),
      error_slots_(error_slots),
      provision_(machine_, stage.queues, outlook),
      lookahead_(plan_, bindings, outlook),
      locations_(plan_.buffer_count) {}

void StepRun::Rewind() {
  gathered_ = false;
  pressed_ = std::ranges::any_of(bindings_.storage, [](const Storage& input) {
    return input.buffer != nullptr && input.buffer->is_spilled();
  });
}

void StepRun::Start(size_t position, std::shared_ptr<Buffer> donor, bool committed) {
  position_ = position;
  step_ = &plan_.steps[position];
  donor_ = std::move(donor);
  committed_ = committed;
  kernels_ = &executable_.kernels[position];
  frugal_ = false;
  detour_ = absl::OkStatus();
  Aim(step_->on_host);
}

void StepRun::Aim(bool on_host) {
  queue_ = &stage_.queues[on_host ? machine_.host() : step_->device];
  provision_.Open(*queue_, committed_);
  needed_.clear();
  requisitioned_ = looked_ahead_ = false;
  status_ = absl::OkStatus();
  if (queue_->runs_behind()) return;
  stage_.queues.StartAccelerators();
  gathered_ = false;
}

Pause StepRun::Advance() {
  if (Pause pause = Resume()) return pause;
  if (provision_.is_too_large() && !std::exchange(frugal_, true)) {
    Aim(false);
    return kernels::Fence();
  }
  // Earlier work may free memory, or let go of a buffer that the step can then overwrite.
  const bool may_shrink = donor_ == nullptr && !step_->donors.empty();
  if ((may_shrink || !provision_.is_too_large()) && stage_.queues.MayFindRoom(status_)) {
    End();
    return stage_.queues.FreeMemory().value_or(kernels::Fence());
  }
  if (!status_.ok() && FallBack()) return kernels::Fence();
  if (absl::IsResourceExhausted(status_) && !detour_.ok()) status_ = WithNoRoomOnHost(detour_);
  End();
  return std::nullopt;
}

Pause StepRun::Resume() {
  if (writing_back_) return stage_.queues.Drain();
  return transferred_ ? Transfer() : Attempt();
}

absl::Status StepRun::Stopped() const {
  return committed_ ? absl::OkStatus() : stage_.audience.interruption();
}

// After a pause it starts over.
Pause StepRun::Attempt() {
  status_ = Stopped();
  status_.Update(stage_.queues.status());
  if (!detour_.ok() && stage_.turn == Task::Turn::kBrief) return kernels::Fence();
  for (const auto& [schedule, compilation] : *kernels_) {
    if (!compilation->done.passed()) return compilation->done;
    if (compilation->program == nullptr) status_.Update(compilation->done.status());
  }
  if (!status_.ok() || (step_->origin && ShareOrigin())) return std::nullopt;
  if (!std::exchange(requisitioned_, true)) {
    Requisition();
    supplied_ = status_.ok();
  }
  if (!status_.ok()) return std::nullopt;

  if (Pause pause = provision_.Reserve()) return pause;
  if (provision_.status().ok()) {
    LookAhead();
    if (Pause pause = provision_.Enter()) return pause;
  }
  if (status_ = provision_.status(); !status_.ok()) return std::nullopt;
  launched_ = true;
  if (step_->origin) {
    transferred_ = 0;
    return Transfer();
  }
  status_ = Launch();
  writing_back_ = status_.ok() && provision_.WriteBack();
  return writing_back_ ? stage_.queues.Drain() : std::nullopt;
}

void StepRun::Requisition() {
  if (!step_->origin) NeedReads(*step_);
  if (queue_->runs_behind()) NarrowNeeds();
  if (!step_->checks.empty()) {
    const absl::StatusOr<Buffer*> slots = error_slots_.Use(*step_);
    status_ = slots.status();
    if (slots.ok()) provision_.needs.push_back({*slots, true});
  }
  if (donor_ == nullptr) status_.Update(provision_.AddFresh(step_->type.bytes()));
  int64_t scratch_bytes = 0;
  for (const Executable::Kernel& kernel : *kernels_) {
    scratch_bytes = std::max(scratch_bytes, kernel.schedule->scratch_bytes);
  }
  if (scratch_bytes > 0) status_.Update(provision_.AddFresh(scratch_bytes));
}

void StepRun::NeedReads(const Step& step) {
  for (const plan::BufferId id : step.reads) {
    const std::shared_ptr<Buffer>& buffer = bindings_.storage[id].buffer;
    provision_.needs.push_back({buffer.get(), buffer == donor_});
    needed_.push_back(id);
  }
}

void StepRun::NarrowNeeds() {
  const BufferPool& pool = queue_->lane().engine.pool();
  for (size_t i = 0; i < needed_.size(); ++i) {
    Need& need = provision_.needs[i];
    if (!frugal_ && !need.buffer->is_away()) continue;
    const Extent extent = ExtentOf(plan_, *step_, needed_[i], bindings_, need.writes);
    if (!frugal_ && !ChooseExcerpt(extent.bytes, *need.buffer, pool)) continue;
    need.first_byte = extent.first_byte;
    need.bytes = extent.bytes;
  }
}

void StepRun::LookAhead() {
  if (!queue_->runs_behind() || std::exchange(looked_ahead_, true)) return;
  if (is_automatic() && !std::exchange(gathered_, true)) lookahead_.GatherSmall(position_, *queue_);
  pressed_ = pressed_ || provision_.was_pressed();
  if (pressed_) lookahead_.Prefetch(position_, *queue_);
}

// For lack of memory on any accelerator, and for any fault but the device's loss on an automatic
// one. What its requisition was refused, the host would not give it either.
bool StepRun::FallBack() {
  const bool lacked_memory = !provision_.status().ok();
  if ((requisitioned_ && !supplied_) || step_->is_custom()) return false;
  if (!queue_->runs_behind() || absl::IsDataLoss(status_) || !Stopped().ok() ||
      !stage_.queues.status().ok() || !(lacked_memory || is_automatic())) {
    return false;
  }
  detour_ = status_;
  host_kernels_ = KernelsForHost(machine_, *step_, stage_.lanes.account());
  kernels_ = &host_kernels_;
  Aim(true);
  return true;
}

absl::Status StepRun::Launch() {
  const Step& step = *step_;
  SeatNeeds();
  const std::span fresh(provision_.fresh);
  locations_[step.output] = {};
  if (donor_ == nullptr) locations_[step.output].memory = &fresh[0].block->memory();
  for (const plan::BufferId id : needed_) {
    if (bindings_.storage[id].buffer == donor_) locations_[step.output] = locations_[id];
  }
  scratch_ = fresh.size() > (donor_ ? 0 : 1) ? &fresh.back().block->memory() : nullptr;
  checks_ = step.checks.empty() ? nullptr : &provision_.needs.back().held.block->memory();

  // An update must not stop half way through the old value.
  const auto interruption = [&] { return step.base && donor_ ? absl::OkStatus() : Stopped(); };
  const auto start = [&](const plan::Launch& launch, const Executable::Kernel& kernel) {
    arguments_.clear();
    const kernels::LaunchArgs args = Bind(launch, kernel, interruption);
    return queue_->Launch(*kernel.compilation->program, {&args, 1});
  };
  const std::shared_ptr<Profile> profile = stage_.lanes.account().profile();
  const Clock::time_point began = profile ? Clock::now() : Clock::time_point();
  absl::Status status;
  if (step.base_copy() && donor_ == nullptr) status = start(*step.base_copy(), kernels_->back());
  for (size_t i = 0; i < step.launches.size() && status.ok(); ++i) {
    status = start(step.launches[i], (*kernels_)[i]);
  }
  if ((step.fallback || !detour_.ok()) && !step.launches.empty()) {
    stage_.lanes.account().Add(Counter::kCpuFallbacks);
    LogFallback(step.node != graph::kNoNode ? graph_[step.node].op_name : "a copy", detour_);
  }
  if (status.ok()) Deliver(step, donor_ ? nullptr : fresh.data());
  if (profile) queue_->ProfileKernel(*profile, KernelName(graph_, {&step, 1}), began);
  refused_ = refused_ || (!status.ok() && queue_->runs_behind());
  if (!absl::IsFailedPrecondition(status)) return status;
  return graph::MakeError(graph::ErrorKind::kLinalg, std::string(status.message()));
}

// Between an accelerator and its automatic twin, nothing need move.
bool StepRun::ShareOrigin() {
  Storage origin = bindings_.Locate(*step_->origin);
  if (origin.buffer->residency() != machine_[step_->device].residency() ||
      2 * step_->type.bytes() < origin.buffer->bytes()) {
    return false;
  }
  bindings_.storage[step_->output] = std::move(origin);
  return true;
}

// The host waits before and after each part, so neither device needs to wait for the other's
// stream.
Pause StepRun::Transfer() {
  if (Pause pause = stage_.queues.Drain()) return pause;
  const BlockPtr& target = provision_.fresh[0].block;
  const int64_t done = *transferred_;
  const int64_t left = step_->type.bytes() - done;
  if (status_ = Stopped(); left == 0 || !status_.ok()) {
    if (status_.ok()) Deliver(*step_, provision_.fresh.data());
    return std::nullopt;
  }
  const auto [from, offset] = bindings_.Locate(*step_->origin);
  *transferred_ += stage_.queues.Transfer(*from, offset * SizeOf(step_->type.dtype) + done,
                                          step_->device, target, done, left, relay_);
  return stage_.queues.Drain().value_or(kernels::Fence());
}

bool StepRun::RunTogether(size_t position) {
  Start(position, nullptr, false);
  const auto steps = std::span(plan_.steps).subspan(position, 1 + step_->companions);
  const auto kernel = [&](size_t i) -> auto& { return executable_.kernels[position + i][0]; };
  bool ready = Stopped().ok() && stage_.queues.status().ok();
  int64_t scratch_bytes = 0;
  size_t operands = 0;
  for (size_t i = 0; i < steps.size() && ready; ++i) {
    ready = kernel(i).compilation->program != nullptr && steps[i].on_host == step_->on_host;
    if (!ready) break;
    NeedReads(steps[i]);
    ready = provision_.AddFresh(steps[i].type.bytes()).ok();
    scratch_bytes = std::max(scratch_bytes, kernel(i).schedule->scratch_bytes);
    operands += steps[i].launches[0].operands.size();
  }
  ready = ready && (scratch_bytes == 0 || provision_.AddFresh(scratch_bytes).ok());
  ready = ready && provision_.TryToReserve() && !provision_.Enter() && provision_.status().ok();
  if (!ready) {
    End();
    return false;
  }

  SeatNeeds();
  scratch_ = scratch_bytes > 0 ? &provision_.fresh.back().block->memory() : nullptr;
  const auto interruption = [&] { return Stopped(); };
  arguments_.clear();
  arguments_.reserve(operands);
  std::vector<kernels::LaunchArgs> launches;
  launches.reserve(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    locations_[steps[i].output] = {&provision_.fresh[i].block->memory()};
    launches.push_back(Bind(steps[i].launches[0], kernel(i), interruption));
  }
  launched_ = true;
  const Clock::time_point began = Clock::now();
  const bool started = queue_->Launch(*kernel(0).compilation->program, launches).ok();
  for (size_t i = 0; i < steps.size() && started; ++i) {
    Deliver(steps[i], &provision_.fresh[i]);
  }
  if (const auto profile = stage_.lanes.account().profile()) {
    queue_->ProfileKernel(*profile, KernelName(graph_, steps), began);
  }
  End();
  return started;
}

void StepRun::SeatNeeds() {
  for (size_t i = 0; i < needed_.size(); ++i) {
    const Need& need = provision_.needs[i];
    const int64_t start =
        need.first_byte > 0 ? need.first_byte / plan_.buffers[needed_[i]].element_bytes : 0;
    locations_[needed_[i]] = {&need.held.block->memory(), start};
  }
}

kernels::LaunchArgs StepRun::Bind(const plan::Launch& launch, const Executable::Kernel& kernel,
                                  kernels::Interruption interruption) {
  for (const plan::View& view : launch.operands) arguments_.push_back(ArgumentFor(view));
  // A device refuses a kernel the first time, if ever. After that, launches go in bulk.
  const bool at_once = is_automatic() && !executable_.proven.load(std::memory_order_relaxed);
  return {{launch.shape, launch.row_rank, std::span(arguments_).last(launch.operands.size()),
           ArgumentFor(launch.output), launch.k, launch.parameters},
          *kernel.schedule,
          scratch_,
          interruption,
          at_once,
          launch.work()};
}

kernels::Argument StepRun::ArgumentFor(const plan::View& view) const {
  switch (view.source) {
    case ir::Source::kScalar:
      return {.scalar = bindings_.scalars[view.slot]};
    case ir::Source::kErrorSlot:
      return {.memory = checks_, .offset = view.slot};
    case ir::Source::kPosition:
      return {.strides = &view.strides, .offset = bindings_.offsets[view.offset]};
    case ir::Source::kBuffer:
      break;
  }
  const Location& location = locations_[view.slot];
  return {&view.strides, view.index_stride, location.memory,
          bindings_.OffsetOf(view) - location.start};
}

// With nothing fresh, the output is the donor.
void StepRun::Deliver(const Step& step, Provision::Fresh* fresh) {
  // A special kernel lists no nodes, and is one op.
  for (const plan::Launch& launch : step.launches) {
    queue_->CountOps(std::max<int64_t>(std::ssize(launch.nodes), 1));
  }
  std::shared_ptr<Buffer>& output = bindings_.storage[step.output].buffer;
  if (fresh == nullptr) {
    output = std::move(donor_);
    return;
  }
  output =
      std::make_shared<Buffer>(queue_->Writing(std::move(fresh->block)), std::move(fresh->charge),
                               Buffer::Origin{machine_[step.device].residency(), !detour_.ok()});
}

void StepRun::End() {
  provision_.Close();
  step_ = nullptr;
  donor_.reset();
  transferred_.reset();
  relay_ = std::vector<std::byte>();
  writing_back_ = false;
}

}  // namespace tensord::runtime
