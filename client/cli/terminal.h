#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "tensord/statistics.h"
#include "tensord/tensor.h"

namespace tensord::cli {

// With control characters spelled out, but for line ends, so that it cannot steer a terminal.
std::string Printable(std::string_view text);

// The counters by name, with `devices` and `patterns`.
nlohmann::ordered_json StatsAsJson(const Statistics& stats);
void PrintJson(const nlohmann::ordered_json& value);

// Shows on standard error once a transfer or a loop has proved long, and only if that is a
// terminal.
class ProgressBar {
 public:
  explicit ProgressBar(std::string_view label);
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar();

  // Must not outlive the bar.
  WaitOptions Attach();

 private:
  using Clock = std::chrono::steady_clock;

  void Update(size_t done, size_t total);
  void Update(const LoopProgress& loop);
  // With no bar if the total is 0.
  void Draw(uint64_t done, uint64_t total, const std::string& figures);

  std::string label_;
  Clock::time_point next_draw_ = Clock::time_point::max();
  bool drawn_ = false;
};

}  // namespace tensord::cli
