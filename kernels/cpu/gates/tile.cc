#include "kernels/cpu/gates/tile.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/gates/windows.h"
#include "kernels/cpu/loops/scalar_ops.h"
#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {

using ir::GatesOperand;

namespace {

// Loads and stores bound a layer, not arithmetic. Where the next has at most half its gates, it
// costs no more of that to store nothing in between.
void MarkSkipped(const ir::Dims& widths, bool may_skip, std::vector<bool>& is_skipped) {
  for (size_t i = 0; i < widths.size(); ++i) {
    const bool halves = i + 1 < widths.size() && 2 * widths[i + 1] <= widths[i];
    is_skipped.push_back(may_skip && halves && !is_skipped.back());
  }
}

}  // namespace

GateWorkspace::GateWorkspace(const ir::GateNetwork& network, ir::GatesForm form) {
  const bool backward = form == ir::GatesForm::kGradients;
  MarkSkipped(network.perception, true, is_skipped);
  MarkSkipped(network.update, !backward, is_skipped);

  const auto take = [&](int64_t count) { return std::exchange(lines, lines + count); };
  const size_t depth = network.perception.size();
  ir::Dims widths = network.update;
  widths.insert(widths.begin(), network.features());
  int64_t widest_pair = 0;
  int64_t last = 0;
  for (size_t i = 0; i < widths.size(); ++i) {
    if (is_skipped[depth + i]) continue;
    widest_pair = std::max(widest_pair, widths[i] + std::exchange(last, widths[i]));
  }

  const auto lay_out = [&](bool keeps_all) {
    std::vector<int64_t> places;
    places.reserve(depth + widths.size());
    for (size_t i = 0; i < depth; ++i) {
      places.push_back(
          take(network.cells.channels * (i == 0 ? ir::kWindowCells : network.perception[i - 1])));
    }
    const int64_t shared = take(keeps_all ? 0 : widest_pair);
    bool at_start = false;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (!is_skipped[depth + i]) at_start = !at_start;
      places.push_back(keeps_all ? take(widths[i]) : (at_start ? shared : lines - widths[i]));
    }
    return places;
  };
  inputs = lay_out(backward);
  first_gradient = lines;
  if (backward) gradients = lay_out(false);
}

template <typename T>
GateTile<T>::GateTile(const LaunchArgs& args, T* workspace)
    : args_(args),
      schedule_(static_cast<const GateSchedule&>(args.schedule)),
      network_(schedule_.network),
      workspace_(workspace),
      channels_(network_.cells.channels),
      depth_(std::ssize(network_.perception)),
      layers_(std::ssize(schedule_.layers)),
      state_(Elements<T>(args.operands[GatesOperand::kState])),
      coefficients_(Elements<T>(args.operands[GatesOperand::kCoefficients])) {
  const auto add_passes = [&](int64_t first, int64_t end, int64_t kernel) {
    for (int64_t layer = first; layer < end; ++layer) {
      GatePass<T>& pass = passes_.emplace_back(GatePass<T>{.inputs = Inputs(layer)});
      if (schedule_.workspace.is_skipped[layer + 1]) pass.through = Row(layer++, kernel);
      pass.row = Row(layer, kernel);
      pass.outputs = Inputs(layer + 1) + OutputOffset(layer, kernel);
    }
  };
  passes_.reserve(network_.kernels * depth_ + layers_);
  for (int64_t kernel = 0; depth_ > 0 && kernel < network_.kernels; ++kernel)
    add_passes(0, depth_, kernel);
  add_passes(depth_, layers_, 0);
  // Whatever reads a gradient clears it, so this once is enough.
  std::fill(workspace + schedule_.workspace.first_gradient * kLanes,
            workspace + schedule_.workspace.lines * kLanes, T{});
}

template <typename T>
void GateTile<T>::Forward(Range cells) {
  Evaluate(cells);
  const int64_t outputs = network_.outputs();
  T* results = Elements<T>(args_.output);
  Transpose(Inputs(layers_), kLanes, outputs, cells.count, results + cells.first * outputs,
            outputs);
  for (int64_t cell = cells.first; cell < cells.end(); ++cell) {
    if (!Changes(cell)) std::copy_n(state_ + cell * outputs, outputs, results + cell * outputs);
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
      for (int64_t i = 0; i < outputs; ++i) Gradients(layers_)[i * kLanes + lane] = given[i];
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
    T* line = Gradients(depth_) + channel * kLanes;
    for (int64_t lane = 0; lane < cells.count; ++lane) {
      own[lane * channels_ + channel] += line[lane];
    }
    std::fill_n(line, kLanes, T{});
  }
  if (depth_ == 0) return;

  for (int64_t kernel = 0; kernel < network_.kernels; ++kernel) {
    PullBackPerception(kernel, coefficient_gradients);
  }
  const int64_t window_lines = ir::kWindowCells * channels_;
  for (int64_t line = 0; line < window_lines; ++line) {
    std::copy_n(Gradients(0) + line * kLanes, cells.count,
                planes + line * network_.cells.count() + cells.first);
  }
  std::fill_n(Gradients(0), window_lines * kLanes, T{});
}

template <typename T>
void GateTile<T>::Evaluate(Range cells) {
  T* features = Inputs(depth_);
  if (depth_ > 0) {
    LoadWindows(network_.cells, state_, cells, kLanes, Inputs(0));
    std::copy_n(Inputs(0) + ir::kWindowCentre * channels_ * kLanes, channels_ * kLanes, features);
  } else {
    if (cells.count < kLanes) std::fill_n(features, channels_ * kLanes, T{});
    Transpose(state_ + cells.first * channels_, channels_, cells.count, channels_, features,
              kLanes);
  }
  loops_.forward(passes_);
}

// Running a kernel again costs less than fetching what it gave the first time.
template <typename T>
void GateTile<T>::PullBackPerception(int64_t kernel, T* coefficient_gradients) {
  for (int64_t layer = 0; layer + 1 < depth_; ++layer) {
    const GatePass<T> pass = {Row(layer, kernel), Inputs(layer), Inputs(layer + 1)};
    loops_.forward({&pass, 1});
  }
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
bool GateTile<T>::Draws(int64_t cell) const {
  const ir::Cells& cells = network_.cells;
  const Argument& key = args_.operands[GatesOperand::kKey];
  const uint64_t bits = Philox(key.memory != nullptr ? *Elements<uint64_t>(key) : key.scalar,
                               args_.operands[GatesOperand::kStep].scalar * cells.count() + cell);
  return std::cmp_less(bits >> (64 - ir::kChanceBits), cells.chance);
}

template class GateTile<float>;
template class GateTile<double>;

}  // namespace tensord::kernels::cpu
