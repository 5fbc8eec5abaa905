#pragma once

#include <cstdint>

namespace tensord::oracle {

// Rests the oracle while most of its loads go to waste. Trust cannot see that: a right guess is
// wasted too, if the running batches need the whole GPU and push it out before its turn.
class Thrift {
 public:
  // Whether to act on a new piece of advice, given the session's count of wasted prefetches.
  bool Allows(int64_t wasted);
  void CountLoad() { ++loads_; }

 private:
  static constexpr int kShortestRest = 16;

  // Since the last verdict.
  int loads_ = 0;
  int64_t wasted_before_ = 0;
  // In pieces of advice: what is left of this rest, and the length of the next.
  int rest_ = 0;
  int next_rest_ = kShortestRest;
};

}  // namespace tensord::oracle
