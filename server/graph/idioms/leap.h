#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "server/graph/idioms/counters.h"
#include "server/graph/idioms/stretch.h"

namespace tensord::graph {

// Fewer iterations cost less than leaping over them.
inline constexpr int64_t kShortestLeap = 16;

// The iterations of a loop with an idiom that can be done at once, from the next one on. A leap
// stops before anything irregular, such as an index that is out of range or changes its sign. The
// loop takes that itself, so it fails, or never ends, just as it would have.
//
// Its subgraphs take the loop's parameters.
class Leap {
 public:
  // `probed` are the bytes of what the idiom's probe gave, after `done` iterations. The loop has at
  // least one more to run.
  Leap(const Subgraph& loop, std::span<const uint64_t> probed, int64_t done);

  // While this holds, the length depends on data: run Search, and give its int64 to Found.
  bool searches() const { return window_ > 0; }
  std::shared_ptr<const Subgraph> Search() const;
  void Found(int64_t passed);

  // 0 for a loop that is known never to end.
  int64_t length() const { return length_; }
  bool ends_loop() const { return ends_loop_; }
  // It gives the parameters as they are afterwards.
  std::shared_ptr<const Subgraph> Build() const;

 private:
  int64_t WithLast(int64_t passed) const;
  void LimitToCondition();
  void LimitToMemory();
  void LimitToIndependent(const Idiom::Variable& array);

  const Subgraph& loop_;
  const Idiom& idiom_;
  const Counters counters_;
  Stretch::Periods periods_;
  int64_t length_;
  bool ends_loop_ = false;
  // How many iterations the next search tries.
  int64_t window_ = 0;
};

}  // namespace tensord::graph
