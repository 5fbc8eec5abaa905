// One thread's work on a network of gates, a tile of cells at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/loops/gates.h"
#include "kernels/cpu/range.h"
#include "kernels/device.h"
#include "kernels/ir/gates.h"

namespace tensord::kernels::cpu {

// Where a workspace has each of its parts, counted in lines.
struct GateWorkspace {
  GateWorkspace(const ir::GateNetwork& network, ir::GatesForm form);

  // By layer, and then for the last one's outputs. The window comes first. One kernel at a time
  // uses the perception's. The update's take turns at the ends of one place, unless a gradient
  // needs them all.
  std::vector<int64_t> inputs;
  // Likewise, and they all lie from `first_gradient` on.
  std::vector<int64_t> gradients;
  int64_t first_gradient = 0;
  // Likewise: the inputs that a forward pass keeps in registers.
  std::vector<bool> is_skipped = {false};
  int64_t lines = 0;
};

struct GateSchedule : Schedule {
  GateSchedule(const ir::GateNetwork& network, ir::GatesForm form)
      : network(network), layers(network.Layers()), workspace(network, form) {}

  ir::GateNetwork network;
  std::vector<ir::GateLayer> layers;
  GateWorkspace workspace;
  // The cells of a tile, and of a task.
  int64_t lanes = 0;
  int64_t share = 0;
  int64_t workers = 0;
};

template <typename T>
class GateTile {
 public:
  GateTile(const LaunchArgs& args, T* workspace);

  // Stores the results of at most a tile of cells.
  void Forward(Range cells);
  // Stores what these cells get for their own channels, and in `planes` what their windows get.
  // Adds to the gradient for the coefficients.
  void Backward(Range cells, T* planes, T* coefficient_gradients);

 private:
  static constexpr int64_t kLanes = kGateLanes<T>;

  void Evaluate(Range cells);
  void PullBackPerception(int64_t kernel, T* coefficient_gradients);
  GateRow<T> Row(int64_t layer, int64_t kernel = 0) const;
  bool Changes(int64_t cell) const { return network_.cells.chance == ir::kCertain || Draws(cell); }
  bool Draws(int64_t cell) const;

  T* Inputs(int64_t layer) const { return workspace_ + schedule_.workspace.inputs[layer] * kLanes; }
  T* Gradients(int64_t layer) const {
    return workspace_ + schedule_.workspace.gradients[layer] * kLanes;
  }
  // How far a perception layer's outputs lie into the next one's inputs.
  int64_t OutputOffset(int64_t layer, int64_t kernel) const {
    return layer + 1 == depth_ ? (channels_ + kernel) * kLanes : 0;
  }

  const LaunchArgs& args_;
  const GateSchedule& schedule_;
  const ir::GateNetwork& network_;
  T* const workspace_;
  const int64_t channels_;
  // The layers of the perception, and of all.
  const int64_t depth_;
  const int64_t layers_;
  const GateLoops<T> loops_ = GateLoops<T>::Find();
  const T* const state_;
  const T* const coefficients_;
  std::vector<GatePass<T>> passes_;
};

}  // namespace tensord::kernels::cpu
