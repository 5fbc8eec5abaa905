#include "server/oracle/thrift.h"

#include <algorithm>

namespace tensord::oracle {

bool Thrift::Allows(int64_t wasted) {
  constexpr int kLoadsForVerdict = 32;
  constexpr int kLongestRest = 1024;

  if (loads_ >= kLoadsForVerdict) {
    const bool wasteful = 2 * (wasted - wasted_before_) > loads_;
    rest_ = wasteful ? next_rest_ : 0;
    next_rest_ = wasteful ? std::min(4 * next_rest_, kLongestRest) : kShortestRest;
    loads_ = 0;
  }
  if (loads_ == 0) wasted_before_ = wasted;
  if (rest_ == 0) return true;
  --rest_;
  return false;
}

}  // namespace tensord::oracle
