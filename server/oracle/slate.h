// What the learned predictor chooses from, and what it goes by. Handles mean nothing to a network,
// so simple rules propose tensors, and the network learns which rule to believe when.
#pragma once

#include <array>
#include <bitset>
#include <memory>

#include "server/oracle/predictor.h"

namespace tensord::oracle {

// A function of one session's history alone. Trained weights depend on the order and the meaning
// of its rules and cues, so a change to them is a new version.
class Slate {
 public:
  static constexpr int kVersion = 1;
  // The table predictor, successors alone, a repeating run of steps, and 1 to 4 scans in turns.
  static constexpr int kRules = 7;
  static constexpr int kAhead = 4;
  static constexpr int kCues = 5 + kRules * (2 + kAhead);

  // The next accesses by one rule, with 0 where it has none.
  using Proposal = std::array<Handle, kAhead>;
  using Proposals = std::array<Proposal, kRules>;
  using Cues = std::bitset<kCues>;

  // Call it once after each access.
  void Update(const History& history);

  const Proposals& proposals() const { return proposals_; }
  // The kind of the latest step; and of each rule, whether it foresaw that access, whether it has
  // a next one, and where it agrees with the table predictor.
  const Cues& cues() const { return cues_; }

 private:
  const std::unique_ptr<Predictor> table_ = MakeTablePredictor();
  Proposals proposals_{};
  Cues cues_;
};

}  // namespace tensord::oracle
