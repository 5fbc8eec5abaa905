#pragma once

namespace tensord::oracle {

// Decides, from how guesses have turned out, whether the next are worth a copy.
class Trust {
 public:
  // Of one batch: the share of its reads that were foreseen.
  void Score(double foreseen);

  bool allows_prefetch() const { return rest_ == 0 && confidence_ > threshold(); }
  // The recent hit rate.
  double confidence() const { return confidence_; }
  double threshold() const { return threshold_percent_ / 100.0; }

 private:
  static constexpr int kShortestRest = 8;

  void AdaptThreshold(double foreseen);
  void BackOff(bool hit);

  // A mean that starts from one miss, and turns into a moving one.
  double confidence_ = 0;
  int remembered_ = 1;
  int threshold_percent_ = 70;
  // Since the threshold last had its turn to move.
  int outcomes_ = 0;
  double hits_ = 0;

  int hits_in_a_row_ = 0;
  int misses_in_a_row_ = 0;
  // The run of misses began while it was prefetching.
  bool misled_ = false;
  // In outcomes: what is left of this rest, and the length of the next.
  int rest_ = 0;
  int next_rest_ = kShortestRest;
};

}  // namespace tensord::oracle
