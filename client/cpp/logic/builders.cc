// Untrained automata with the standard wirings.
#include "client/cpp/logic/common.h"
#include "client/cpp/reject.h"
#include "tensord/logic.h"

namespace tensord::logic {
namespace {

using client::Reject;
using client::RequirePositive;

constexpr int64_t kNeighbours = 8;
constexpr int64_t kFunctions = 16;
constexpr int64_t kPassFirstInput = 3;
constexpr double kFavouredLogit = 10;
// More than the daemon takes layers, so that no two models share a wiring's seed.
constexpr uint64_t kSeedsPerModel = 4096;

// [sides..., 16].
Tensor InitialLogits(Session& session, Shape sides) {
  std::vector<Index> favoured(sides.size(), Range{});
  favoured.emplace_back(kPassFirstInput);
  sides.push_back(kFunctions);
  Tensor logits = Zeros(session, sides);
  logits.Assign(favoured, kFavouredLogit);
  return logits;
}

// `count` layers of one width, and then others.
Shape HiddenWidths(size_t count, int64_t width, const Shape& then) {
  Shape widths(count, width);
  widths.insert(widths.end(), then.begin(), then.end());
  return widths;
}

}  // namespace

Automaton BuildAutomaton(Session& session, int64_t channels, int64_t kernels,
                         const Shape& perception_widths, const Shape& hidden_widths,
                         const BuildOptions& options) {
  RequirePositive("channels", channels);
  RequirePositive("kernels", kernels);
  if (!perception_widths.empty() && perception_widths[0] != kNeighbours) {
    Reject(ErrorKind::kValue,
           "perception_widths must start with {}, a gate for each neighbour, but got {}",
           kNeighbours, ToString(perception_widths));
  }
  Automaton automaton({}, {}, options.periodic);
  const auto add = [&](Layers& part, int64_t inputs, const Shape& sides) {
    const size_t position = automaton.perception.size() + automaton.update.size();
    std::optional<uint64_t> seed;
    if (options.seed) seed = *options.seed * kSeedsPerModel + position;
    try {
      const bool on_window = position == 0 && !perception_widths.empty();
      Tensor wires = on_window ? WindowWires(session, {.seed = seed})
                               : GateWires(session, inputs, sides.back(), {.seed = seed});
      part.push_back({InitialLogits(session, sides), std::move(wires)});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kValue) throw;
      Reject(ErrorKind::kValue, "{}: {}", client::LayerName(position, perception_widths.size()),
             error.what());
    }
  };
  int64_t inputs = 0;
  for (const int64_t gates : perception_widths) {
    add(automaton.perception, std::exchange(inputs, gates), {kernels, gates});
  }
  // `size` refuses a product that would overflow.
  inputs = TensorType{.shape = {channels, 1 + kernels * inputs}}.size();
  for (const int64_t gates : hidden_widths) {
    add(automaton.update, std::exchange(inputs, gates), {gates});
  }
  add(automaton.update, inputs, {channels});
  return automaton;
}

Automaton Life(Session& session, const LifeOptions& options) {
  return BuildAutomaton(session, /*channels=*/1, /*kernels=*/16, {8, 4, 2, 1},
                        HiddenWidths(17, 128, {64, 32, 16, 8, 4, 2}),
                        {.periodic = true, .seed = options.seed});
}

Automaton Checkerboard(Session& session, const CheckerboardOptions& options) {
  return BuildAutomaton(session, /*channels=*/8, /*kernels=*/16, {8, 4, 2},
                        HiddenWidths(options.asynchronous ? 14 : 10, 256, {128, 64, 32, 16, 8}),
                        {.seed = options.seed});
}

}  // namespace tensord::logic
