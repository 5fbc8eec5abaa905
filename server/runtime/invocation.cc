#include "server/runtime/invocation.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "server/graph/error.h"
#include "server/runtime/circumstances.h"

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
                       std::vector<Storage> arguments, int restored, const Invocation* caller,
                       const Outlook& outlook)
    : stage_(stage),
      subgraph_(subgraph),
      outlook_(outlook),
      loop_(subgraph.loop.value_or(graph::Loop{1})),
      caller_(caller),
      restored_(restored),
      audit_(caller != nullptr ? caller->audit_ : std::make_shared<Audit>(stage.queues)),
      scalars_(subgraph.graph.scalars()),
      originals_(arguments.begin(), arguments.begin() + restored) {
  auto argument = arguments.begin();
  for (const graph::Subgraph::Parameter& parameter : subgraph.parameters) {
    inputs_.push_back(parameter.is_stack ? Storage() : std::move(*argument++));
  }
  if (stage.optimize && subgraph.idiom != nullptr && loop_.count >= graph::kShortestLeap) {
    leaper_.emplace(stage, subgraph, outlook, inputs_, originals_);
  }
}

Pause Invocation::Advance() {
  // clang-format off
  switch (phase_) {
    case Phase::kPrepare: return Prepare();
    case Phase::kAllocate: return AllocateStacks();
    case Phase::kBegin: return Begin();
    case Phase::kLeap: return Leap();
    case Phase::kRun: return Run();
    case Phase::kLook: return Look();
    default: return End();
  }
  // clang-format on
}

plan::Circumstances Invocation::Survey() const {
  absl::InlinedVector<plan::Presence, 16> arguments;
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    if (!subgraph_.parameters[slot].is_stack)
      arguments.push_back(PresenceOf(*inputs_[slot].buffer));
  }
  return CircumstancesOf(stage_.lanes.machine(), subgraph_, arguments,
                         caller_ != nullptr ? caller_->circumstances_->iterations : 1);
}

Pause Invocation::Prepare() {
  if (!circumstances_) circumstances_ = Survey();
  std::shared_ptr<const Executable>& prepared = stage_.prepared[&subgraph_][circumstances_->Key()];
  if (prepared == nullptr) {
    // Compiling may take longer than running.
    if (absl::Status stop = Stopped(); !stop.ok()) return Stop(std::move(stop));
    if (!preparation_) {
      preparation_.emplace(stage_.lanes.machine(), subgraph_.graph, subgraph_.structure,
                           plan::ResultsOf(subgraph_), stage_.optimize, *circumstances_,
                           stage_.lanes.account());
    }
    if (Pause pause = preparation_->Advance(Task::Turn::kFull, stage_.audience.interruption)) {
      // Others may be waiting for the memory that the work so far holds.
      stage_.queues.StartAccelerators();
      return pause;
    }
    prepared = preparation_->executable();
  }
  executable_ = prepared.get();
  phase_ = Phase::kAllocate;
  return std::nullopt;
}

Pause Invocation::AllocateStacks() {
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    if (inputs_[slot].buffer != nullptr) continue;
    const graph::Node& stack = subgraph_.graph[subgraph_.parameters[slot].node];
    const bool on_host = std::ranges::any_of(executable_->plan.steps, &plan::Step::on_host);
    auto buffer = stage_.queues.NewBuffer(stack.device, stack.type.bytes(), {}, on_host);
    if (stage_.queues.MayFindRoom(buffer.status())) return stage_.queues.FreeMemory();
    if (!buffer.ok()) {
      return Stop(graph::WithContext(buffer.status(), fmt::format("keeping {} from its iterations",
                                                                  ir::ToString(stack.type))));
    }
    inputs_[slot].buffer = *std::move(buffer);
  }
  phase_ = Phase::kBegin;
  return std::nullopt;
}

Pause Invocation::Begin() {
  if (iterations_ == loop_.count) return Stop(absl::OkStatus());
  if (const std::optional<size_t> slot = loop_.condition) {
    const std::span node(&subgraph_.parameters[*slot].node, 1);
    // After a bad index the condition means nothing, and might hold for ever.
    audit_->Request();
    if (Pause pause = reader_.Read({&inputs_[*slot], 1}, subgraph_.graph, node)) return pause;
    if (Pause pause = audit_->Settle()) return pause;
    if (reader_.values()[0] == 0 || !audit_->status().ok()) return Stop(audit_->status());
  }
  if (absl::Status stop = Stopped(); !stop.ok()) return Stop(std::move(stop));

  if (!leaper_ || !leaper_->IsDue(iterations_)) return StartIteration();
  leaper_->Start(iterations_);
  phase_ = Phase::kLeap;
  return std::nullopt;
}

Pause Invocation::Leap() {
  if (Pause pause = leaper_->Advance(); pause || !leaper_->done()) return pause;
  if (!stage_.queues.status().ok()) return Stop(stage_.queues.status());
  if (leaper_->skipped() == 0) return StartIteration();
  // A loop with a condition may pass over more iterations than its count could hold.
  const int64_t most = loop_.condition ? loop_.count / 2 : loop_.count;
  iterations_ += std::min(leaper_->skipped(), most - iterations_);
  if (leaper_->ended_loop()) return Stop(absl::OkStatus());
  GoOn();
  return std::nullopt;
}

Pause Invocation::StartIteration() {
  if (!execution_) {
    execution_.emplace(stage_, *executable_, subgraph_.graph,
                       audit_->SlotsFor(executable_->plan, subgraph_.graph), this);
  }
  scalars_[subgraph_.iteration] = loop_.reverse ? loop_.count - 1 - iterations_ : iterations_;
  std::vector<Storage> inputs(inputs_.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    inputs[slot] = subgraph_.loop && !Changes(slot) ? inputs_[slot] : std::move(inputs_[slot]);
  }
  if (!subgraph_.loop) originals_.clear();
  execution_->Start(std::move(inputs), scalars_, subgraph_.loop ? 0 : restored_);
  legs_ = stage_.queues.legs();
  phase_ = Phase::kRun;
  return std::nullopt;
}

Pause Invocation::Run() {
  if (!execution_->faults().empty()) {
    const auto& [node, fault] = execution_->faults().front();
    return Stop(node == graph::kNoNode ? fault
                                       : graph::WithContext(fault, subgraph_.graph[node].op_name));
  }
  if (!execution_->done()) return execution_->RunStep();
  EndIteration();
  return std::nullopt;
}

void Invocation::EndIteration() {
  ++iterations_;
  Retire(results_);
  results_ = execution_->TakeResults();
  auto next = results_.begin();
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    if (Changes(slot)) inputs_[slot] = std::move(*next++);
  }
  phase_ = Phase::kBegin;
  if (!subgraph_.loop) return;
  // A condition is read at once, which ends the leg.
  if (!loop_.condition) stage_.queues.EndIteration(legs_);
  GoOn();
}

void Invocation::GoOn() {
  phase_ = Clock::now() - last_look_ >= kLookPeriod ? Phase::kLook : Phase::kBegin;
}

Pause Invocation::Look() {
  stage_.queues.StartAccelerators();
  if (Pause pause = audit_->Settle()) return pause;
  if (!audit_->status().ok()) return Stop(audit_->status());
  if (Pause pause = stage_.audience.watch && !IsInsideLoop() ? Report() : std::nullopt) {
    return pause;
  }
  last_look_ = Clock::now();
  phase_ = Phase::kBegin;
  return std::nullopt;
}

Pause Invocation::Stop(absl::Status status) {
  status_ = std::move(status);
  phase_ = Phase::kEnd;
  return std::nullopt;
}

Pause Invocation::End() {
  if (Pause pause = caller_ == nullptr ? audit_->Settle() : std::nullopt) return pause;
  // Any other failure may have come of what a bad index left.
  if (!audit_->status().ok()) status_ = audit_->status();
  status_.Update(stage_.queues.status());
  const bool owes_report = 0 < reported_iterations_ && reported_iterations_ < iterations_;
  if (Pause pause =
          reader_.is_reading() || (owes_report && status_.ok()) ? Report() : std::nullopt) {
    return pause;
  }

  if (execution_) {
    std::optional<std::vector<Storage>> guarded = execution_->Abandon();
    // Only a device can have failed past the point of no return.
    if (!guarded && !status_.ok()) stage_.queues.Break(status_);
    if (guarded && !subgraph_.loop) originals_ = *std::move(guarded);
  }
  std::vector<Storage> results = status_.ok() ? FinalState() : std::exchange(originals_, {});
  for (std::vector<Storage>* held : {&inputs_, &originals_, &results_}) Retire(*held);
  results_ = std::move(results);
  phase_ = Phase::kDone;
  return std::nullopt;
}

std::vector<Storage> Invocation::FinalState() {
  if (!subgraph_.loop) return std::exchange(results_, {});
  std::vector<Storage> state;
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    if (Changes(slot)) state.push_back(std::move(inputs_[slot]));
  }
  return state;
}

void Invocation::Retire(std::vector<Storage>& storages) {
  for (Storage& storage : storages) stage_.queues.Retire(std::move(storage.buffer));
}

Pause Invocation::Report() {
  const std::span<const graph::NodeId> nodes = subgraph_.reported;
  const std::span scalars = std::span(results_).last(nodes.size());
  if (Pause pause = reader_.Read(scalars, subgraph_.graph, nodes)) return pause;
  if (!stage_.queues.status().ok()) return std::nullopt;
  LoopProgress progress = {.done = iterations_, .total = loop_.condition ? 0 : loop_.count};
  for (size_t i = 0; i < nodes.size(); ++i) {
    progress.values.push_back(NumberIn(reader_.values()[i], subgraph_.graph[nodes[i]].type.dtype));
  }
  reported_iterations_ = iterations_;
  stage_.audience.watch(std::move(progress));
  return std::nullopt;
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

}  // namespace tensord::runtime
