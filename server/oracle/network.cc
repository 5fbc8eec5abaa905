#include "server/oracle/network.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "server/oracle/weights.h"

namespace tensord::oracle {
namespace {

constexpr int kGates = 4;

absl::Status CheckVersion(const WeightFile& file) {
  const auto version = file.metadata.find("tensord.predictor");
  if (version == file.metadata.end() || version->second == std::to_string(Slate::kVersion)) {
    return absl::OkStatus();
  }
  return BadFile("it was trained for version {} of the predictor, and this is {}; train it again",
                 Excerpt(version->second), Slate::kVersion);
}

absl::StatusOr<int> HiddenSize(const WeightFile& file) {
  const auto recurrent = file.tensors.find("lstm.weight_hh_l0");
  if (recurrent == file.tensors.end()) return BadFile("it has no tensor lstm.weight_hh_l0");
  const std::vector<uint64_t>& shape = recurrent->second.shape;
  if (shape.size() == 2 && shape[1] >= 1 && shape[1] <= Network::kMaxSize) return shape[1];
  return BadFile("lstm.weight_hh_l0 is {}, but must be [4 * size, size], for a size from 1 to {}",
                 shape, Network::kMaxSize);
}

absl::Status CheckTensors(const WeightFile& file, uint64_t size) {
  // Far above what training gives, and far below where a sum could overflow.
  constexpr float kLargest = 1e6;
  constexpr uint64_t kOdds = std::tuple_size_v<Network::Odds>;
  const std::map<std::string, std::vector<uint64_t>> shapes = {
      {"lstm.weight_ih_l0", {kGates * size, Slate::kCues}},
      {"lstm.weight_hh_l0", {kGates * size, size}},
      {"lstm.bias_ih_l0", {kGates * size}},
      {"lstm.bias_hh_l0", {kGates * size}},
      {"head.weight", {kOdds, size}},
      {"head.bias", {kOdds}}};
  for (const auto& [name, shape] : shapes) {
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end()) return BadFile("it has no tensor {}", name);
    if (found->second.shape != shape) {
      return BadFile("{} is {}, but must be {} for a hidden size of {}", name, found->second.shape,
                     shape, size);
    }
    for (const float value : found->second.values) {
      if (std::abs(value) <= kLargest) continue;
      return BadFile("{} holds {}; a weight must be finite, and within {} of 0", name, value,
                     kLargest);
    }
  }
  for (const auto& [name, tensor] : file.tensors) {
    if (shapes.contains(name)) continue;
    return BadFile("tensor {} is no part of one LSTM layer and its head", Excerpt(name));
  }
  return absl::OkStatus();
}

std::vector<float> Transposed(const Weight& matrix) {
  const size_t rows = matrix.shape[0];
  const size_t columns = matrix.shape[1];
  std::vector<float> transposed(matrix.values.size());
  for (size_t i = 0; i < transposed.size(); ++i) {
    transposed[i % columns * rows + i / columns] = matrix.values[i];
  }
  return transposed;
}

void AddRow(const std::vector<float>& matrix, int row, float factor, std::span<float> sums) {
  const float* terms = &matrix[row * sums.size()];
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
}

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// Several times as quick as libm's, and as near in absolute terms.
float Tanh(float x) { return 2 * Sigmoid(2 * x) - 1; }

}  // namespace

absl::StatusOr<Network> Network::Load(const std::string& path) {
  const absl::StatusOr<WeightFile> file = ReadWeights(path);
  if (!file.ok()) return file.status();
  if (absl::Status status = CheckVersion(*file); !status.ok()) return status;
  const absl::StatusOr<int> size = HiddenSize(*file);
  if (!size.ok()) return size.status();
  if (absl::Status status = CheckTensors(*file, *size); !status.ok()) return status;

  const auto& tensors = file->tensors;
  Network network;
  network.size_ = *size;
  network.from_cues_ = Transposed(tensors.at("lstm.weight_ih_l0"));
  network.from_hidden_ = Transposed(tensors.at("lstm.weight_hh_l0"));
  network.gate_bias_ = tensors.at("lstm.bias_ih_l0").values;
  AddRow(tensors.at("lstm.bias_hh_l0").values, 0, 1, network.gate_bias_);
  network.head_ = Transposed(tensors.at("head.weight"));
  std::ranges::copy(tensors.at("head.bias").values, network.head_bias_.begin());
  return network;
}

Network::Odds Network::Step(const Slate::Cues& cues, State& state) const {
  std::array<float, kGates * kMaxSize> room;
  const std::span gates(room.data(), gate_bias_.size());
  std::ranges::copy(gate_bias_, gates.begin());
  for (int cue = 0; cue < Slate::kCues; ++cue) {
    if (cues[cue]) AddRow(from_cues_, cue, 1, gates);
  }
  for (int unit = 0; unit < size_; ++unit) AddRow(from_hidden_, unit, state.hidden[unit], gates);

  Odds odds = head_bias_;
  for (int unit = 0; unit < size_; ++unit) {
    const auto gate = [&](int which) { return gates[which * size_ + unit]; };
    state.cell[unit] = Sigmoid(gate(1)) * state.cell[unit] + Sigmoid(gate(0)) * Tanh(gate(2));
    state.hidden[unit] = Sigmoid(gate(3)) * Tanh(state.cell[unit]);
  }
  for (int unit = 0; unit < size_; ++unit) AddRow(head_, unit, state.hidden[unit], odds);
  return odds;
}

}  // namespace tensord::oracle
