#include "server/oracle/trust.h"

#include <algorithm>

namespace tensord::oracle {

void Trust::Score(double foreseen) {
  constexpr int kMemory = 8;
  BackOff(foreseen > 0.5);
  AdaptThreshold(foreseen);
  remembered_ = std::min(remembered_ + 1, kMemory);
  confidence_ += (foreseen - confidence_) / remembered_;
}

void Trust::AdaptThreshold(double foreseen) {
  constexpr int kPeriod = 100;
  constexpr int kGoodHits = 80;
  constexpr int kPoorHits = 60;
  constexpr int kMove = 2;
  constexpr int kLowest = 50;
  constexpr int kHighest = 95;

  hits_ += foreseen;
  if (++outcomes_ < kPeriod) return;
  if (hits_ >= kGoodHits) threshold_percent_ = std::max(threshold_percent_ - kMove, kLowest);
  if (hits_ < kPoorHits) threshold_percent_ = std::min(threshold_percent_ + kMove, kHighest);
  outcomes_ = 0;
  hits_ = 0;
}

// Confidence alone would fall for every short run, and waste copies at the end of each.
void Trust::BackOff(bool hit) {
  constexpr int kMissesToRest = 4;
  constexpr int kHitsToForgive = 32;
  constexpr int kLongestRest = 512;

  if (!hit && misses_in_a_row_ == 0) misled_ = allows_prefetch();
  hits_in_a_row_ = hit ? std::min(hits_in_a_row_ + 1, kHitsToForgive) : 0;
  misses_in_a_row_ = hit ? 0 : std::min(misses_in_a_row_ + 1, kMissesToRest);
  rest_ = std::max(rest_ - 1, 0);
  if (misled_ && misses_in_a_row_ == kMissesToRest) {
    misled_ = false;
    rest_ = next_rest_;
    next_rest_ = std::min(2 * next_rest_, kLongestRest);
  } else if (hits_in_a_row_ == kHitsToForgive) {
    rest_ = 0;
    next_rest_ = kShortestRest;
  }
}

}  // namespace tensord::oracle
