#include "kernels/ir/gates.h"

#include <algorithm>
#include <numeric>

#include "kernels/ir/windows.h"

namespace tensord::ir {
namespace {

int64_t Total(const Dims& widths) {
  return std::accumulate(widths.begin(), widths.end(), int64_t{0});
}

// Past these, one block of threads is too little for a cell.
bool FitsAccelerator(const GateNetwork& network) {
  constexpr int64_t kWidest = 4096;
  constexpr int64_t kMostEvaluations = 1 << 18;
  const std::vector<GateLayer> layers = network.Layers();
  const auto is_narrow = [](const GateLayer& layer) { return layer.gates <= kWidest; };
  return std::ssize(layers) <= kMostAcceleratedLayers && std::ranges::all_of(layers, is_narrow) &&
         network.features() <= kWidest && network.evaluations() <= kMostEvaluations;
}

}  // namespace

GateNetwork GateNetwork::From(std::span<const int64_t> parameters) {
  const auto own = parameters.subspan(WordsOf<Cells>().size());
  const auto widths = own.subspan(2);
  const auto first_update = widths.begin() + own[1];
  return {FromParameters<Cells>(parameters),
          own[0],
          {widths.begin(), first_update},
          {first_update, widths.end()}};
}

Dims GateNetwork::ToParameters() const {
  Dims parameters = ir::ToParameters(cells);
  for (const Dims& part : {Dims{kernels, std::ssize(perception)}, perception, update}) {
    parameters.insert(parameters.end(), part.begin(), part.end());
  }
  return parameters;
}

int64_t GateNetwork::features() const {
  return cells.channels * (1 + (perception.empty() ? 0 : perception.back() * kernels));
}

int64_t GateNetwork::wires() const { return Total(perception) + Total(update); }

int64_t GateNetwork::gates() const { return kernels * Total(perception) + Total(update); }

int64_t GateNetwork::evaluations() const {
  return cells.channels * kernels * Total(perception) + Total(update);
}

int64_t GateNetwork::signals() const {
  int64_t most = std::max(features(), perception.empty() ? 0 : kWindowCells * cells.channels);
  for (const int64_t gates : perception) most = std::max(most, cells.channels * kernels * gates);
  for (const int64_t gates : update) most = std::max(most, gates);
  return most;
}

std::vector<GateLayer> GateNetwork::Layers() const {
  std::vector<GateLayer> layers;
  GateLayer next = {};
  const auto add = [&](int64_t inputs, const Dims& widths, int64_t copies) {
    for (const int64_t gates : widths) {
      layers.push_back({inputs, gates, next.first_wire, next.first_gate});
      inputs = gates;
      next.first_wire += gates;
      next.first_gate += gates * copies;
    }
  };
  add(kWindowCells, perception, kernels);
  add(features(), update, 1);
  return layers;
}

bool GateNetwork::IsFusible(bool is_accelerator) const {
  if (is_accelerator) return FitsAccelerator(*this);
  // A tile's signals would no longer fit in any cache.
  constexpr int64_t kWidestOnHost = 1 << 16;
  int64_t widest = features();
  for (const int64_t gates : perception) widest = std::max(widest, gates * cells.channels);
  for (const int64_t gates : update) widest = std::max(widest, gates);
  return widest <= kWidestOnHost;
}

}  // namespace tensord::ir
