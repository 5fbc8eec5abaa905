#include "server/oracle/slate.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tensord::oracle {
namespace {

using Proposal = Slate::Proposal;

Handle Walk(const History& history, Handle from, int step) {
  return from != 0 ? history.roster().Walk(from, step).value_or(0) : 0;
}

Proposal BySuccessors(const History& history) {
  Proposal proposal;
  Handle at = history.Ago(0).handle;
  for (Handle& next : proposal) next = at = history.SuccessorOf(at).value_or(0);
  return proposal;
}

// How far back the latest steps were taken before: where most of them match. 0 if no two do.
int EchoLag(const History& history) {
  constexpr int kLongEnough = History::kLength / 2;
  int best_lag = 0;
  int longest = 1;
  for (int lag = 1; lag < history.size() && longest < kLongEnough; ++lag) {
    int length = 0;
    while (length < kLongEnough && lag + length < history.size() && history.Ago(length).step != 0 &&
           history.Ago(length).step == history.Ago(lag + length).step) {
      ++length;
    }
    if (length > longest) best_lag = lag, longest = length;
  }
  return best_lag;
}

// Takes the steps that followed last time, as in a walk over tiles.
Proposal ByEcho(const History& history) {
  Proposal proposal{};
  const int lag = EchoLag(history);
  Handle at = history.Ago(0).handle;
  for (int i = 0; lag != 0 && i < Slate::kAhead; ++i) {
    proposal[i] = at = Walk(history, at, history.Ago(lag - 1 - i % lag).step);
  }
  return proposal;
}

// Takes the accesses for so many scans in turns, each with the stride that it last took.
Proposal ByLanes(const History& history, int lanes) {
  Proposal proposal{};
  if (history.size() < 2 * lanes) return proposal;
  for (int lane = 0; lane < lanes; ++lane) {
    const int age = lanes - 1 - lane;
    Handle at = history.Ago(age).handle;
    const int stride = history.roster().StepBetween(history.Ago(age + lanes).handle, at);
    for (int i = lane; i < Slate::kAhead; i += lanes) proposal[i] = at = Walk(history, at, stride);
  }
  return proposal;
}

}  // namespace

void Slate::Update(const History& history) {
  Proposal by_table{};
  std::ranges::copy(table_->Predict(history, kAhead), by_table.begin());
  const Proposals before = std::exchange(
      proposals_, {by_table, BySuccessors(history), ByEcho(history), ByLanes(history, 1),
                   ByLanes(history, 2), ByLanes(history, 3), ByLanes(history, 4)});

  const Access& latest = history.Ago(0);
  int cue = 0;
  cues_[cue++] = latest.step > 0;
  cues_[cue++] = latest.step < 0;
  cues_[cue++] = std::abs(latest.step) == 1;
  cues_[cue++] = history.size() > 1 && latest.step == history.Ago(1).step;
  cues_[cue++] = latest.repeats;
  for (int rule = 0; rule < kRules; ++rule) {
    const Proposal& proposal = proposals_[rule];
    cues_[cue++] = before[rule].front() == latest.handle;
    cues_[cue++] = proposal.front() != 0;
    for (int i = 0; i < kAhead; ++i) cues_[cue++] = proposal[i] != 0 && proposal[i] == by_table[i];
  }
}

}  // namespace tensord::oracle
