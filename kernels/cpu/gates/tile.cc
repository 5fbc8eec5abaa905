#include "kernels/cpu/gates/tile.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/gates/windows.h"
#include "kernels/cpu/loops/scalar_ops.h"
#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {

using ir::GatesOperand;

GateWorkspace::GateWorkspace(const ir::GateNetwork& network,
                             const std::vector<ir::GateLayer>& layers, ir::GatesForm form) {
  const size_t depth = network.perception.size();
  const auto lay_out = [&](std::vector<int64_t>& places, bool keeps_all) {
    for (size_t i = 0; i < depth; ++i) {
      places.push_back(std::exchange(lines, lines + layers[i].inputs * network.cells.channels));
    }
    ir::Dims widths = network.update;
    widths.insert(widths.begin(), network.features());
    // In turns, they grow toward each other from the two ends.
    const int64_t start = lines;
    for (size_t i = 0; i < widths.size(); ++i) {
      lines = keeps_all ? lines + widths[i]
                        : std::max(lines, start + widths[i] + (i > 0 ? widths[i - 1] : 0));
      places.push_back(keeps_all ? lines - widths[i] : start);
    }
    for (size_t i = 1; !keeps_all && i < widths.size(); i += 2)
      places[depth + i] = lines - widths[i];
  };
  lay_out(inputs, form == ir::GatesForm::kGradients);
  first_gradient = lines;
  if (form == ir::GatesForm::kGradients) lay_out(gradients, false);
}

template <typename T>
GateTile<T>::GateTile(const LaunchArgs& args, T* workspace)
    : args_(args),
      schedule_(static_cast<const GateSchedule&>(args.schedule)),
      network_(schedule_.network),
      workspace_(workspace),
      lanes_(schedule_.lanes),
      channels_(network_.cells.channels),
      depth_(std::ssize(network_.perception)),
      layers_(std::ssize(schedule_.layers)),
      loops_(GateLoops<T>::Find(lanes_ * sizeof(T))),
      state_(Elements<T>(args.operands[GatesOperand::kState])),
      coefficients_(Elements<T>(args.operands[GatesOperand::kCoefficients])) {
  // Whatever reads a gradient clears it, so this once is enough.
  std::fill(workspace + schedule_.workspace.first_gradient * lanes_,
            workspace + schedule_.workspace.lines * lanes_, T{});
}

template <typename T>
void GateTile<T>::Forward(Range cells) {
  Evaluate(cells);
  const int64_t outputs = network_.outputs();
  const T* lines = Inputs(layers_);
  for (int64_t lane = 0; lane < cells.count; ++lane) {
    const int64_t cell = cells.first + lane;
    T* to = Elements<T>(args_.output) + cell * outputs;
    if (Changes(cell)) {
      for (int64_t i = 0; i < outputs; ++i) to[i] = lines[i * lanes_ + lane];
    } else {
      std::copy_n(state_ + cell * channels_, channels_, to);
    }
  }
}

template <typename T>
void GateTile<T>::Backward(Range cells, T* planes, T* coefficient_gradients) {
  Evaluate(cells);
  const int64_t outputs = network_.outputs();
  T* own = Elements<T>(args_.output) + cells.first * channels_;
  for (int64_t lane = 0; lane < cells.count; ++lane) {
    const T* given =
        Elements<T>(args_.operands[GatesOperand::kGradient]) + (cells.first + lane) * outputs;
    if (Changes(cells.first + lane)) {
      for (int64_t i = 0; i < outputs; ++i) Gradients(layers_)[i * lanes_ + lane] = given[i];
      std::fill_n(own + lane * channels_, channels_, T{});
    } else {
      std::copy_n(given, channels_, own + lane * channels_);
    }
  }

  for (int64_t layer = layers_; layer-- > depth_;) {
    const GateRow<T> row = Row(layer);
    loops_.backward(row, Inputs(layer), Gradients(layer + 1), Gradients(layer),
                    coefficient_gradients + (row.coefficients - coefficients_));
  }
  for (int64_t channel = 0; channel < channels_; ++channel) {
    T* line = Gradients(depth_) + channel * lanes_;
    for (int64_t lane = 0; lane < cells.count; ++lane)
      own[lane * channels_ + channel] += line[lane];
    std::fill_n(line, lanes_, T{});
  }
  if (depth_ == 0) return;

  for (int64_t kernel = 0; kernel < network_.kernels; ++kernel) {
    PullBackPerception(kernel, coefficient_gradients);
  }
  const int64_t window_lines = ir::kWindowCells * channels_;
  for (int64_t line = 0; line < window_lines; ++line) {
    std::copy_n(Gradients(0) + line * lanes_, cells.count,
                planes + line * network_.cells.count() + cells.first);
  }
  std::fill_n(Gradients(0), window_lines * lanes_, T{});
}

template <typename T>
void GateTile<T>::Evaluate(Range cells) {
  T* features = Inputs(depth_);
  if (depth_ > 0) {
    LoadWindows(network_.cells, state_, cells, lanes_, Inputs(0));
    std::copy_n(Inputs(0) + ir::kWindowCentre * channels_ * lanes_, channels_ * lanes_, features);
    for (int64_t kernel = 0; kernel < network_.kernels; ++kernel) Perceive(kernel, depth_);
  } else {
    if (cells.count < lanes_) std::fill_n(features, channels_ * lanes_, T{});
    for (int64_t lane = 0; lane < cells.count; ++lane) {
      const T* from = state_ + (cells.first + lane) * channels_;
      for (int64_t i = 0; i < channels_; ++i) features[i * lanes_ + lane] = from[i];
    }
  }
  for (int64_t layer = depth_; layer < layers_; ++layer) {
    loops_.forward(Row(layer), Inputs(layer), Inputs(layer + 1));
  }
}

template <typename T>
void GateTile<T>::Perceive(int64_t kernel, int64_t layers) {
  for (int64_t layer = 0; layer < layers; ++layer) {
    loops_.forward(Row(layer, kernel), Inputs(layer),
                   Inputs(layer + 1) + OutputOffset(layer, kernel));
  }
}

// Running a kernel again costs less than fetching what it gave the first time.
template <typename T>
void GateTile<T>::PullBackPerception(int64_t kernel, T* coefficient_gradients) {
  Perceive(kernel, depth_ - 1);
  for (int64_t layer = depth_; layer-- > 0;) {
    const GateRow<T> row = Row(layer, kernel);
    loops_.backward(row, Inputs(layer), Gradients(layer + 1) + OutputOffset(layer, kernel),
                    Gradients(layer), coefficient_gradients + (row.coefficients - coefficients_));
  }
}

template <typename T>
GateRow<T> GateTile<T>::Row(int64_t layer, int64_t kernel) const {
  const auto [inputs, gates, first_wire, first_gate] = schedule_.layers[layer];
  GateRow<T> row = {gates, Elements<int32_t>(args_.operands[GatesOperand::kWires]) + 2 * first_wire,
                    coefficients_ + ir::kGateCoefficients * (first_gate + kernel * gates)};
  if (layer < depth_) row.channels = row.gate_pitch = channels_;
  if (layer + 1 == depth_) {
    row.gate_pitch = network_.kernels;
    row.channel_pitch = gates * network_.kernels;
  }
  return row;
}

template <typename T>
bool GateTile<T>::Changes(int64_t cell) const {
  const ir::Cells& cells = network_.cells;
  if (cells.chance == ir::kCertain) return true;
  const Argument& key = args_.operands[GatesOperand::kKey];
  const uint64_t bits = Philox(key.memory != nullptr ? *Elements<uint64_t>(key) : key.scalar,
                               args_.operands[GatesOperand::kStep].scalar * cells.count() + cell);
  return std::cmp_less(bits >> (64 - ir::kChanceBits), cells.chance);
}

template class GateTile<float>;
template class GateTile<double>;

}  // namespace tensord::kernels::cpu
