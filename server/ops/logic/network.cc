#include "server/ops/logic/network.h"

#include <cmath>
#include <limits>

namespace tensord::ops {
namespace {

// With these, no count of a network's gates or features overflows.
constexpr int64_t kMaxLayers = 2048;
constexpr int64_t kMaxFeatures = std::numeric_limits<int32_t>::max();

ir::Dims Widths(const Call& call, std::string_view name) {
  ir::Dims widths = call.Has(name) ? call.List(name) : ir::Dims();
  if (std::ssize(widths) > kMaxLayers) {
    Reject(ErrorKind::kValue, "{} has {} layers; the limit is {}", name, widths.size(), kMaxLayers);
  }
  for (size_t i = 0; i < widths.size(); ++i) {
    if (widths[i] >= 1 && widths[i] <= kMaxFeatures) continue;
    Reject(ErrorKind::kValue, "{} layer {} has {} gates, but needs from 1 to {}", name, i,
           widths[i], kMaxFeatures);
  }
  return widths;
}

void CheckFeatures(const ir::GateNetwork& network) {
  const double copies =
      static_cast<double>(network.cells.channels) * static_cast<double>(network.kernels);
  for (size_t i = 0; i < network.perception.size(); ++i) {
    if (copies * static_cast<double>(network.perception[i] + 1) <= kMaxFeatures) continue;
    Reject(ErrorKind::kValue, "perception layer {} gives more than {} values for a cell", i,
           kMaxFeatures);
  }
}

void CheckTable(const Call& call, std::string_view name, const Shape& shape) {
  const Value table = call.Input(name);
  if (table.shape() == shape) return;
  Reject(ErrorKind::kValue, "these layers need {} of shape {}, as pack_gates gives, but got {}",
         name, ToString(shape), ToString(table.type()));
}

}  // namespace

std::string LayerName(int64_t position, int64_t perception) {
  return position < perception ? fmt::format("perception layer {}", position)
                               : fmt::format("update layer {}", position - perception);
}

ir::Cells CellsOf(const Call& call, Value state) {
  if (state.rank() < 3) {
    Reject(ErrorKind::kValue, "the state must be [batch, height, width, channels], but got {}",
           ToString(state.type()));
  }
  const auto* sides = state.shape().end() - 3;
  return {ir::ElementCount({state.shape().begin(), sides}), sides[0], sides[1], sides[2],
          call.Bool("periodic") ? 1 : 0};
}

ir::Cells LooseCells(Value x) {
  if (x.rank() == 0) Reject(ErrorKind::kValue, "update layer 0 needs an axis of inputs");
  return {.width = ir::ElementCount(Splice(x.shape(), x.rank() - 1, 1, {})),
          .channels = x.shape().back()};
}

// The same cells change as where a float32 draw of random_uniform is below the rate.
int64_t ChanceOf(const Call& call) {
  const double rate = call.Float("rate");
  if (!(rate >= 0 && rate <= 1)) {
    Reject(ErrorKind::kValue, "rate must be from 0 to 1, but got {}", rate);
  }
  return static_cast<int64_t>(std::ceil(std::ldexp(static_cast<float>(rate), ir::kChanceBits)));
}

int64_t StepsOf(const Call& call) {
  const int64_t steps = call.Int("steps");
  if (steps < 0) Reject(ErrorKind::kValue, "steps must not be negative, but got {}", steps);
  return steps;
}

ir::GateNetwork NetworkOf(const Call& call, const ir::Cells& cells) {
  ir::GateNetwork network = {cells, call.Int("kernels"), Widths(call, "perception"),
                             Widths(call, "update")};
  if (network.wires() == 0) Reject(ErrorKind::kValue, "there must be at least one layer");
  if (network.kernels < 1) {
    Reject(ErrorKind::kValue, "kernels must be at least 1, but got {}", network.kernels);
  }
  if (cells.channels < 1 || cells.channels > kMaxFeatures) {
    Reject(ErrorKind::kValue, "{} gets {} channels, but needs from 1 to {}",
           LayerName(0, std::ssize(network.perception)), cells.channels, kMaxFeatures);
  }
  CheckFeatures(network);
  CheckTable(call, "coefficients", {network.gates(), ir::kGateCoefficients});
  CheckTable(call, "wires", {network.wires(), 2});
  return network;
}

void CheckOutputs(const ir::GateNetwork& network) {
  if (network.outputs() == network.cells.channels) return;
  const int64_t perception = std::ssize(network.perception);
  Reject(ErrorKind::kValue, "{}, the last, gives {} channels, but the state has {}",
         LayerName(perception + std::ssize(network.update) - 1, perception), network.outputs(),
         network.cells.channels);
}

Value NarrowWires(Value wires) {
  using Limits = std::numeric_limits<int32_t>;
  if (!graph::Fits(int64_t{Limits::max()} + 1, wires.dtype())) return Cast(wires, DType::kInt32);
  if (!IsUnsigned(wires.dtype())) wires = Maximum(wires, Like(wires, int64_t{Limits::min()}));
  return Cast(Minimum(wires, Like(wires, int64_t{Limits::max()})), DType::kInt32);
}

absl::Status ComplainOfWire(std::span<const int64_t> parameters, int64_t offender) {
  const auto network = ir::GateNetwork::From(parameters);
  const int64_t position = (offender >> 32) - 1;
  const int64_t perception = std::ssize(network.perception);
  std::string message = fmt::format("{} has a wire to input {}, but its inputs are 0 to {}",
                                    LayerName(position, perception), static_cast<int32_t>(offender),
                                    network.Layers()[position].inputs - 1);
  if (position == perception && perception > 0) {
    message += fmt::format(": the features of {} channels", network.cells.channels);
  }
  return graph::MakeError(ErrorKind::kIndex, message);
}

}  // namespace tensord::ops
