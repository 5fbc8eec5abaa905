#pragma once

#include <array>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/oracle/slate.h"

namespace tensord::oracle {

// One LSTM layer over a slate's cues, and a linear head, under PyTorch's names and in its layouts.
// It never changes, so sessions share one.
class Network {
 public:
  static constexpr int kMaxSize = 128;

  // One session's. It starts at zeros.
  struct State {
    std::array<float, kMaxSize> hidden{};
    std::array<float, kMaxSize> cell{};
  };
  // The log-odds that a proposal comes true, at `rule * Slate::kAhead + place`.
  using Odds = std::array<float, Slate::kRules * Slate::kAhead>;

  // From a safetensors file. An error leaves it to the caller to name that.
  static absl::StatusOr<Network> Load(const std::string& path);

  Odds Step(const Slate::Cues& cues, State& state) const;

 private:
  Network() = default;

  int size_ = 0;
  // Each has a row for each of its inputs, so that a cue that is off costs nothing.
  std::vector<float> from_cues_;
  std::vector<float> from_hidden_;
  std::vector<float> gate_bias_;
  std::vector<float> head_;
  Odds head_bias_{};
};

}  // namespace tensord::oracle
