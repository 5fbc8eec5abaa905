#include "client/cpp/logic/rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace tensord::client {
namespace {

constexpr int64_t kGateFunctions = 16;
constexpr int64_t kGateCoefficients = 4;
constexpr int64_t kWindowCells = 9;
// The daemon's limits. Within them, no count here overflows.
constexpr size_t kMaxLayers = 2048;
constexpr int64_t kMaxFeatures = INT32_MAX;
constexpr size_t kMaxCircuitGates = 1 << 20;
constexpr size_t kMaxCircuitChannels = 1 << 16;

bool MayBe(const TensorType& type, const Shape& shape) {
  return std::ranges::equal(type.shape, shape, MayEqual);
}

bool IsWidth(int64_t count) { return count >= 1 && count <= kMaxFeatures; }

bool AreWidths(const Shape& layers) {
  return layers.size() <= kMaxLayers && std::ranges::all_of(layers, IsWidth);
}

int64_t Total(const Shape& counts) { return std::reduce(counts.begin(), counts.end()); }

Shape IntsOrNone(const OpCall& call, std::string_view name) {
  return call.Find(name) != nullptr ? call.Ints(name) : Shape();
}

bool HasGoodSchedule(const OpCall& call) {
  const auto rate = call.Number("rate").As<double>();
  return call.Int("steps") >= 0 && rate >= 0 && rate <= 1;
}

}  // namespace

std::optional<std::vector<TensorType>> GateTableTypes(const OpCall& call) {
  const int64_t layers = std::ssize(call.operands) / 2;
  const int64_t perception = call.Int("perception");
  if (call.operands.size() % 2 != 0 || perception < 0 || perception > layers) return std::nullopt;
  TensorType coefficients = {DType::kFloat32, {0, kGateCoefficients}};
  TensorType joined = {DType::kInt32, {0, 2}};
  const auto add_rows = [](TensorType& table, const TensorType& part) {
    int64_t& rows = table.shape[0];
    const bool unknown = rows == kUnknownSide || part.has_unknown_side();
    rows = unknown ? kUnknownSide : rows + part.size() / part.shape.back();
  };
  for (int64_t i = 0; i < layers; ++i) {
    const TensorType& logits = TypeOf(call.operands[2 * i]);
    const TensorType& wires = TypeOf(call.operands[2 * i + 1]);
    if (logits.shape.size() < 2) return std::nullopt;
    const int64_t gates = logits.shape.end()[-2];
    Shape wanted = {gates, kGateFunctions};
    if (i < perception) wanted.insert(wanted.begin(), TypeOf(call.operands[0]).shape[0]);
    if (!IsFloating(logits.dtype) || !MayBe(logits, wanted) || !IsInteger(wires.dtype) ||
        !MayBe(wires, {gates, 2}) || std::ranges::count(logits.shape, 0) > 0) {
      return std::nullopt;
    }
    if (logits.dtype == DType::kFloat64) coefficients.dtype = DType::kFloat64;
    add_rows(coefficients, logits);
    add_rows(joined, wires);
  }
  return std::vector{coefficients, joined};
}

std::optional<Shape> GateNetworkShape(const OpCall& call, const TensorType& x,
                                      const TensorType& coefficients, const TensorType& wires) {
  const Shape perception = IntsOrNone(call, "perception");
  const Shape update = call.Ints("update");
  const int64_t kernels = call.Int("kernels");
  const bool repeats = call.Find("steps") != nullptr;
  if (x.shape.size() < (repeats || !perception.empty() ? 3 : 1) || !IsWidth(kernels) ||
      !AreWidths(perception) || !AreWidths(update) || (perception.empty() && update.empty())) {
    return std::nullopt;
  }
  const bool is_known = x.shape.back() != kUnknownSide;
  const int64_t channels = is_known ? x.shape.back() : 1;
  const auto fits = [&](int64_t gates) { return gates < kMaxFeatures / channels / kernels; };
  if (!IsWidth(channels) || !std::ranges::all_of(perception, fits) ||
      !MayBe(coefficients, {kernels * Total(perception) + Total(update), kGateCoefficients}) ||
      !MayBe(wires, {Total(perception) + Total(update), 2})) {
    return std::nullopt;
  }
  Shape shape = x.shape;
  if (!update.empty()) {
    shape.back() = update.back();
  } else if (is_known) {
    shape.back() *= 1 + kernels * perception.back();
  }
  if (repeats && !(MayBe(x, shape) && HasGoodSchedule(call))) return std::nullopt;
  return shape;
}

std::optional<Shape> CircuitShape(const OpCall& call, const TensorType& state) {
  const Shape gates = IntsOrNone(call, "gates");
  const Shape outputs = call.Ints("outputs");
  if (state.shape.size() < 3 || outputs.empty() ||
      !MayEqual(state.shape.back(), std::ssize(outputs)) || gates.size() % 3 != 0 ||
      FindCircuitFlaw(gates, outputs) || !HasGoodSchedule(call)) {
    return std::nullopt;
  }
  return state.shape;
}

std::optional<std::string> FindCircuitFlaw(const Shape& gates, const Shape& outputs) {
  if (gates.size() / 3 > kMaxCircuitGates || outputs.size() > kMaxCircuitChannels) {
    return fmt::format("there are {} gates and {} channels; the limits are {} and {}",
                       gates.size() / 3, outputs.size(), kMaxCircuitGates, kMaxCircuitChannels);
  }
  int64_t signals = kWindowCells * std::ssize(outputs);
  for (size_t i = 0; i < gates.size() / 3; ++i, ++signals) {
    if (const int64_t function = gates[3 * i]; function < 0 || function >= kGateFunctions) {
      return fmt::format("gate {} has the function {}, but functions are 0 to {}", i, function,
                         kGateFunctions - 1);
    }
    for (const int64_t signal : {gates[3 * i + 1], gates[3 * i + 2]}) {
      if (signal >= 0 && signal < signals) continue;
      return fmt::format("gate {} reads signal {}, but those before it are 0 to {}", i, signal,
                         signals - 1);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] >= 0 && outputs[i] < signals) continue;
    return fmt::format("output {} is signal {}, but the signals are 0 to {}", i, outputs[i],
                       signals - 1);
  }
  return std::nullopt;
}

}  // namespace tensord::client
