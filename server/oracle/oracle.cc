#include "server/oracle/oracle.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"

namespace tensord::oracle {

Tally Oracle::Digest(std::span<const Event> events) {
  Tally tally;
  for (const auto& [kind, handle] : events) {
    switch (kind) {
      case Event::Kind::kRead:
        ++tally.accesses;
        Read(handle);
        break;
      case Event::Kind::kDeath:
        party_.empty() ? Forget(handle) : dying_.push_back(handle);
        break;
      case Event::Kind::kBirth:
        history_.Add(handle);
        notes_[handle] = {.touched = batch_};
        break;
      case Event::Kind::kEndOfBatch:
        EndBatch(tally);
        break;
    }
  }
  return tally;
}

void Oracle::Forget(Handle handle) {
  history_.Remove(handle);
  notes_.erase(handle);
}

void Oracle::EndBatch(Tally& tally) {
  ++batch_;
  if (party_.empty()) return;
  tally.moved = true;
  Score(tally);
  Remember();
  for (const Handle handle : std::exchange(dying_, {})) Forget(handle);
  Foresee();
}

void Oracle::Read(Handle handle) {
  const auto found = notes_.find(handle);
  if (found == notes_.end()) return;
  const bool cold = batch_ - std::exchange(found->second.touched, batch_) > kHotBatches;
  if (cold && party_.size() < kMaxWidth) party_.push_back(handle);
}

void Oracle::Score(Tally& tally) {
  const int64_t hits = std::ranges::count_if(party_, [&](Handle handle) {
    return absl::c_linear_search(expected_, handle) || absl::c_linear_search(overdue_, handle);
  });
  surprised_ = hits == 0;
  if (surprised_ && expected_.empty()) return;
  tally.predictions += std::ssize(party_);
  tally.hits += hits;
  // Companions that never came would have been copied for nothing.
  const size_t at_stake = std::max(party_.size(), expected_.size());
  trust_.Score(static_cast<double>(hits) / static_cast<double>(at_stake));
}

void Oracle::Remember() {
  history_.Append(party_.front());
  for (size_t i = 0; i < party_.size(); ++i) {
    Notes& notes = notes_[party_[i]];
    notes.was_cold = true;
    notes.companion = i + 1 < party_.size() ? party_[i + 1] : 0;
  }
}

void Oracle::Foresee() {
  last_party_.swap(party_);
  party_.clear();
  overdue_ = surprised_ ? std::move(expected_) : Party();
  guesses_ = predictor_->Predict(history_, kBatchesAhead);
  expected_ = guesses_.empty() ? Party() : PartyOf(guesses_.front());
}

Oracle::Party Oracle::PartyOf(Handle leader) const {
  auto found = notes_.find(leader);
  if (found == notes_.end()) return {};
  Party party = {leader};
  if (found->second.was_cold) {
    while (party.size() < kMaxWidth &&
           (found = notes_.find(found->second.companion)) != notes_.end()) {
      party.push_back(found->first);
    }
  } else if (last_party_.size() > 1) {
    // Its companions are not known yet, so the last ones are taken to move in step with it.
    const Roster& roster = history_.roster();
    const int step = roster.StepBetween(last_party_.front(), leader);
    for (const Handle companion : std::span(last_party_).subspan(1)) {
      if (const auto next = roster.Walk(companion, step)) party.push_back(*next);
    }
  }
  return party;
}

std::vector<Handle> Oracle::Advice() const {
  std::vector<Handle> advice;
  // A surprise is as likely a stray access as the start of something.
  if (surprised_ || !trust_.allows_prefetch()) return advice;
  for (const Handle leader : guesses_) {
    for (const Handle handle : PartyOf(leader)) {
      if (!absl::c_linear_search(advice, handle)) advice.push_back(handle);
    }
  }
  return advice;
}

Outlook Oracle::outlook() const {
  const int width = std::max(static_cast<int>(last_party_.size()), 1);
  return {Classify(history_, width), trust_.confidence(), trust_.threshold()};
}

}  // namespace tensord::oracle
