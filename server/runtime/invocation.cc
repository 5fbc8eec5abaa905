#include "server/runtime/invocation.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/graph/error.h"

namespace tensord::runtime {
namespace {

constexpr auto kLookPeriod = std::chrono::milliseconds(250);

double NumberIn(uint64_t bytes, ir::DType dtype) {
  return ir::Dispatch(dtype, [&](auto element) {
    std::memcpy(&element, &bytes, sizeof element);
    return ir::Convert<double>(element);
  });
}

}  // namespace

Invocation::Invocation(Stage& stage, const graph::Subgraph& subgraph,
                       std::vector<Storage> arguments, int restored, const Invocation* caller)
    : stage_(stage),
      subgraph_(subgraph),
      loop_(subgraph.loop.value_or(graph::Loop{1})),
      caller_(caller),
      restored_(restored),
      scalars_(subgraph.graph.scalars()) {
  if (subgraph.loop) originals_.assign(arguments.begin(), arguments.begin() + restored);
  auto argument = arguments.begin();
  for (const graph::Subgraph::Parameter& parameter : subgraph.parameters) {
    inputs_.push_back(parameter.is_stack ? Storage() : std::move(*argument++));
  }
}

Pause Invocation::Advance() {
  switch (phase_) {
    case Phase::kPrepare:
      return Prepare();
    case Phase::kAllocate:
      return AllocateStacks();
    case Phase::kBegin:
      return Begin();
    case Phase::kLook:
      return Look();
    default:
      if (!execution_->done()) return execution_->RunStep();
      EndIteration();
      return std::nullopt;
  }
}

Pause Invocation::Prepare() {
  if (!stage_.prepared.contains(&subgraph_)) {
    if (!preparation_) {
      preparation_.emplace(stage_.lanes.machine(), subgraph_.graph, subgraph_.structure,
                           plan::ResultsOf(subgraph_), stage_.optimize, stage_.lanes.account());
    }
    if (Pause pause = preparation_->Advance(Task::Turn::kFull, stage_.audience.interruption)) {
      return pause;
    }
    stage_.prepared[&subgraph_] = preparation_->executable();
  }
  phase_ = Phase::kAllocate;
  return std::nullopt;
}

Pause Invocation::AllocateStacks() {
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    if (inputs_[slot].buffer != nullptr) continue;
    const graph::Node& stack = subgraph_.graph[subgraph_.parameters[slot].node];
    auto buffer = stage_.queues[stack.device].Allocate(stack.type.bytes());
    if (stage_.queues.MayFindRoom(buffer.status(), stack.device)) return stage_.queues.FreeMemory();
    if (!buffer.ok()) {
      Finish(graph::WithContext(buffer.status(), fmt::format("keeping {} from its iterations",
                                                             ir::ToString(stack.type))));
      return std::nullopt;
    }
    inputs_[slot].buffer = *std::move(buffer);
  }
  phase_ = Phase::kBegin;
  return std::nullopt;
}

Pause Invocation::Begin() {
  if (loop_.condition) {
    const size_t slot = *loop_.condition;
    if (!goes_on_) ReadScalar(inputs_[slot], subgraph_.parameters[slot].node, goes_on_.emplace());
    if (Pause pause = stage_.queues.Drain()) return pause;
  }
  const bool more = std::exchange(goes_on_, {}).value_or(1) != 0 && iterations_ < loop_.count;
  if (const absl::Status stop = more ? Stopped() : absl::OkStatus(); !more || !stop.ok()) {
    Finish(stop);
    return std::nullopt;
  }
  if (!execution_) execution_.emplace(stage_, *stage_.prepared[&subgraph_], subgraph_.graph, this);
  scalars_[subgraph_.iteration] = loop_.reverse ? loop_.count - 1 - iterations_ : iterations_;
  std::vector<Storage> inputs(inputs_.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const bool stays = subgraph_.loop && subgraph_.parameters[slot].next == graph::kNoNode;
    inputs[slot] = stays ? inputs_[slot] : std::move(inputs_[slot]);
  }
  execution_->Start(std::move(inputs), scalars_, subgraph_.loop ? 0 : restored_);
  phase_ = Phase::kRun;
  return std::nullopt;
}

void Invocation::EndIteration() {
  ++iterations_;
  for (Storage& reported : results_) stage_.queues.Retire(std::move(reported.buffer));
  results_ = execution_->TakeResults();
  auto next = results_.begin();
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    if (subgraph_.parameters[slot].next != graph::kNoNode) inputs_[slot] = std::move(*next++);
  }
  const bool last = iterations_ == loop_.count;
  const bool failed = !execution_->faults().empty();
  const bool due = subgraph_.loop && Clock::now() - last_look_ >= kLookPeriod;
  if (due || (last && has_reported_))
    reports_ = !failed && stage_.audience.watch && !IsInsideLoop();
  reported_.resize(subgraph_.reported.size());
  for (size_t i = 0; i < reported_.size() && reports_; ++i) {
    ReadScalar(next[i], subgraph_.reported[i], reported_[i]);
  }
  // A condition waits for the device anyway.
  phase_ = last || failed || due || loop_.condition ? Phase::kLook : Phase::kBegin;
  if (phase_ == Phase::kBegin) stage_.queues.SubmitIfWorthwhile();
  if (due) last_look_ = Clock::now();
}

Pause Invocation::Look() {
  if (Pause pause = execution_->Settle()) return pause;
  if (Pause pause = reports_ ? stage_.queues.Drain() : std::nullopt) return pause;
  if (absl::Status fault = FirstFault(); !fault.ok()) {
    Finish(std::move(fault));
    return std::nullopt;
  }
  if (std::exchange(reports_, false)) Report();
  phase_ = Phase::kBegin;
  return std::nullopt;
}

void Invocation::Finish(absl::Status status) {
  phase_ = Phase::kDone;
  status_ = std::move(status);
  std::optional<std::vector<Storage>> guarded;
  if (execution_) guarded = execution_->Abandon();
  if (!subgraph_.loop) {
    // Only a device can have failed past the point of no return.
    if (execution_ && !guarded && !status_.ok()) stage_.queues.Break(status_);
    originals_ = execution_ ? std::move(guarded).value_or(std::vector<Storage>()) : inputs_;
  }
  std::vector<Storage> results;
  if (!status_.ok()) {
    results.swap(originals_);
  } else if (!subgraph_.loop) {
    results.swap(results_);
  }
  for (size_t slot = 0; slot < inputs_.size() && status_.ok(); ++slot) {
    if (subgraph_.parameters[slot].next == graph::kNoNode) continue;
    results.push_back(std::move(inputs_[slot]));
  }
  for (std::vector<Storage>* held : {&inputs_, &originals_, &results_}) {
    for (Storage& storage : *held) stage_.queues.Retire(std::move(storage.buffer));
  }
  results_ = std::move(results);
}

void Invocation::ReadScalar(const Storage& storage, graph::NodeId node, uint64_t& bytes) {
  const int64_t size = SizeOf(subgraph_.graph[node].type.dtype);
  stage_.queues[storage.buffer->device()].Read(
      {std::as_writable_bytes(std::span(&bytes, 1)).first(size),
       {storage.buffer->memory(), storage.offset * size}});
}

void Invocation::Report() {
  LoopProgress progress = {.done = iterations_, .total = loop_.condition ? 0 : loop_.count};
  for (size_t i = 0; i < reported_.size(); ++i) {
    progress.values.push_back(
        NumberIn(reported_[i], subgraph_.graph[subgraph_.reported[i]].type.dtype));
  }
  has_reported_ = true;
  stage_.audience.watch(std::move(progress));
}

bool Invocation::IsInsideLoop() const {
  return caller_ != nullptr && (caller_->subgraph_.loop || caller_->IsInsideLoop());
}

absl::Status Invocation::Stopped() const {
  absl::Status status = stage_.audience.interruption();
  status.Update(stage_.queues.status());
  if (subgraph_.loop) status.Update(stage_.audience.loop_interruption());
  for (const Invocation* one = this; one != nullptr && status.ok(); one = one->caller_) {
    const auto& timeout = one->loop_.timeout;
    if (!timeout || Clock::now() - one->start_ < *timeout) continue;
    status = absl::DeadlineExceededError(fmt::format(
        "the timeout of {} s passed after {} iterations", timeout->count(), one->iterations_));
  }
  return status;
}

absl::Status Invocation::FirstFault() const {
  const std::vector<Execution::Fault>& faults = execution_->faults();
  if (faults.empty()) return stage_.queues.status();
  const auto& [node, status] = *std::ranges::min_element(faults, {}, &Execution::Fault::first);
  return node == graph::kNoNode ? status
                                : graph::WithContext(status, subgraph_.graph[node].op_name);
}

}  // namespace tensord::runtime
