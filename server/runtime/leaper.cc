#include "server/runtime/leaper.h"

#include <utility>

#include "server/runtime/invocation.h"

namespace tensord::runtime {
namespace {

// So that a loop that is irregular throughout runs no slower than any other.
constexpr int kMostVainAttempts = 32;

}  // namespace

Leaper::Leaper(Stage& stage, const graph::Subgraph& loop, const Outlook& outlook,
               std::vector<Storage>& state, std::vector<Storage>& originals)
    : stage_(stage),
      loop_(loop),
      outlook_(outlook),
      state_(state),
      originals_(originals),
      restored_(originals.size()),
      attempts_left_(kMostVainAttempts),
      reader_(stage.queues) {}

Leaper::~Leaper() = default;

void Leaper::Start(int64_t done) {
  iterations_ = done;
  skipped_ = 0;
  Call(Phase::kProbe, loop_.idiom->probe);
}

// It has no caller, so that its failure is not the loop's.
void Leaper::Call(Phase phase, std::shared_ptr<const graph::Subgraph> subgraph) {
  phase_ = phase;
  subgraph_ = std::move(subgraph);
  const bool leaps = phase == Phase::kLeap;
  const int restored = leaps ? static_cast<int>(state_.size()) : 0;
  call_ = std::make_unique<Invocation>(
      stage_, *subgraph_, leaps ? std::exchange(state_, {}) : state_, restored, nullptr, outlook_);
}

Pause Leaper::Advance() {
  if (!call_->done()) {
    if (Pause pause = call_->Advance(); pause || !call_->done()) return pause;
    results_ = call_->TakeResults();
  }
  return phase_ == Phase::kLeap || !call_->status().ok() ? Land() : Measure();
}

Pause Leaper::Measure() {
  const size_t count = phase_ == Phase::kProbe ? loop_.idiom->probed.size() : 1;
  if (Pause pause = reader_.Read(std::span(results_).first(count), subgraph_->graph,
                                 std::span(subgraph_->results).first(count))) {
    return pause;
  }
  EndCall();
  if (!stage_.queues.status().ok()) {
    phase_ = Phase::kDone;
    return std::nullopt;
  }
  if (phase_ == Phase::kProbe) {
    leap_.emplace(loop_, reader_.values(), iterations_);
  } else {
    leap_->Found(static_cast<int64_t>(reader_.values()[0]));
  }
  Decide();
  return std::nullopt;
}

void Leaper::Decide() {
  if (leap_->searches()) return Call(Phase::kSearch, leap_->Search());
  if (leap_->length() < graph::kShortestLeap) {
    --attempts_left_;
    next_attempt_ = iterations_ + leap_->length() + 1;
    phase_ = Phase::kDone;
    return;
  }
  if (iterations_ == 0 && leap_->ends_loop()) originals_.clear();
  Call(Phase::kLeap, leap_->Build());
}

Pause Leaper::Land() {
  // The device must be through with the kernels before they are forgotten.
  if (Pause pause = stage_.queues.Drain()) return pause;
  if (call_->status().ok()) {
    state_ = std::exchange(results_, {});
    skipped_ = leap_->length();
    if (!std::exchange(has_leapt_, true)) stage_.lanes.account().Add(Counter::kLoopsReplaced);
  } else {
    attempts_left_ = 0;
    if (phase_ == Phase::kLeap) state_ = std::exchange(results_, {});
    if (originals_.empty() && !state_.empty()) {
      originals_.assign(state_.begin(), state_.begin() + restored_);
    }
  }
  EndCall();
  phase_ = Phase::kDone;
  return std::nullopt;
}

void Leaper::EndCall() {
  call_.reset();
  for (Storage& result : results_) stage_.queues.Retire(std::move(result.buffer));
  if (phase_ != Phase::kProbe) stage_.prepared.erase(subgraph_.get());
}

}  // namespace tensord::runtime
