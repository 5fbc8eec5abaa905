#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "server/graph/idioms/leap.h"
#include "server/runtime/outlook.h"
#include "server/runtime/scalar_reader.h"
#include "server/runtime/stage.h"

namespace tensord::runtime {

class Invocation;

// Takes one run of a loop over many iterations at once, wherever its idiom allows. An attempt that
// fails, for whatever reason, leaves the state as it was, and the loop runs those iterations
// itself.
class Leaper {
 public:
  // `state` holds the loop's parameters between iterations, and `originals` the first so many as
  // they were at the start. A leap over the whole loop lets go of those, to write in place. Only a
  // device that fails can leave either incomplete.
  Leaper(Stage& stage, const graph::Subgraph& loop, const Outlook& outlook,
         std::vector<Storage>& state, std::vector<Storage>& originals);
  ~Leaper();

  bool IsDue(int64_t done) const { return attempts_left_ > 0 && done >= next_attempt_; }
  // Starts an attempt. The loop has run `done` iterations, and has at least one more.
  void Start(int64_t done);
  // Does a step's worth, unless it must pause first.
  Pause Advance();
  bool done() const { return phase_ == Phase::kDone; }

  // These two once done.
  int64_t skipped() const { return skipped_; }
  bool ended_loop() const { return skipped_ > 0 && leap_->ends_loop(); }

 private:
  enum class Phase : uint8_t { kProbe, kSearch, kLeap, kDone };

  void Call(Phase phase, std::shared_ptr<const graph::Subgraph> subgraph);
  Pause Measure();
  void Decide();
  Pause Land();
  void EndCall();

  Stage& stage_;
  const graph::Subgraph& loop_;
  const Outlook& outlook_;
  std::vector<Storage>& state_;
  std::vector<Storage>& originals_;
  const size_t restored_;
  // Only those that come to nothing count.
  int attempts_left_;
  int64_t next_attempt_ = 0;
  bool has_leapt_ = false;

  Phase phase_ = Phase::kDone;
  int64_t iterations_ = 0;
  int64_t skipped_ = 0;
  std::optional<graph::Leap> leap_;
  std::shared_ptr<const graph::Subgraph> subgraph_;
  std::unique_ptr<Invocation> call_;
  std::vector<Storage> results_;
  ScalarReader reader_;
};

}  // namespace tensord::runtime
