// Networks of trainable gates, and the cache of their folded logits.
#include <algorithm>

#include "client/cpp/logic/common.h"
#include "client/cpp/readback.h"
#include "client/cpp/reject.h"
#include "client/cpp/trace.h"
#include "tensord/logic.h"

namespace tensord {
namespace {

using client::Reject;
using client::Value;
using logic::Layer;
using logic::Layers;

// The operands of `pack_gates`.
std::vector<Tensor> LogitsAndWires(const Layers& perception, const Layers& update) {
  std::vector<Tensor> tensors;
  for (const Layers* part : {&perception, &update}) {
    for (const auto& [logits, wires] : *part) {
      if (!logits.has_value() || !wires.has_value()) {
        Reject(ErrorKind::kValue, "{} has no {}",
               client::LayerName(tensors.size() / 2, perception.size()),
               logits.has_value() ? "wires" : "logits");
      }
      tensors.insert(tensors.end(), {logits, wires});
    }
  }
  if (tensors.empty()) Reject(ErrorKind::kValue, "there must be at least one layer");
  return tensors;
}

std::array<Tensor, 2> PackLayers(const std::vector<Tensor>& tensors, size_t perception, bool hard) {
  return logic::PackGates(tensors[0], tensors[1], {tensors.begin() + 2, tensors.end()},
                          {.perception = static_cast<int64_t>(perception), .hard = hard});
}

// These two are for layers that `pack_gates` has taken.
Shape GateCounts(const Layers& layers) {
  Shape counts;
  for (const Layer& layer : layers) counts.push_back(layer.wires.shape()[0]);
  return counts;
}

int64_t KernelCount(const Layers& perception) {
  return perception.empty() ? 1 : perception[0].logits.shape()[0];
}

}  // namespace

namespace client {

struct FoldCache::Fold {
  bool IsOf(const std::vector<Tensor>& tensors, size_t perception_layers) const {
    const auto is = [](const std::weak_ptr<const Value>& source, const Tensor& tensor) {
      return source.lock() == Value::Share(tensor);
    };
    // A fold that found no memory deserves another try.
    return perception == perception_layers && std::ranges::equal(sources, tensors, is) &&
           !Value::Of(tables[0]).origin->had_failure;
  }

  // A value never changes, so its identity stands for its elements. Being weak, these neither keep
  // old logits alive nor keep an optimiser from writing over them.
  std::vector<std::weak_ptr<const Value>> sources;
  size_t perception = 0;
  std::array<Tensor, 2> tables;
};

FoldCache& FoldCache::operator=(const FoldCache& other) noexcept {
  if (this == &other) return *this;
  Folds folds = other.Snapshot();
  const std::lock_guard lock(mutex_);
  folds_.swap(folds);
  return *this;
}

FoldCache::Folds FoldCache::Snapshot() const {
  const std::lock_guard lock(mutex_);
  return folds_;
}

std::array<Tensor, 2> FoldCache::Pack(const Layers& perception, const Layers& update,
                                      bool hard) const {
  const std::vector<Tensor> tensors = LogitsAndWires(perception, update);
  const auto is_traced = [](const Tensor& tensor) { return Value::Of(tensor).trace != nullptr; };
  if (std::ranges::any_of(tensors, is_traced)) return PackLayers(tensors, perception.size(), hard);

  const size_t slot = hard ? 1 : 0;
  if (const auto kept = Snapshot()[slot]; kept && kept->IsOf(tensors, perception.size())) {
    return kept->tables;
  }
  const auto fold = std::make_shared<Fold>();
  for (const Tensor& tensor : tensors) fold->sources.emplace_back(Value::Share(tensor));
  fold->perception = perception.size();
  // A loop that captures the automaton then captures the tables, and no iteration folds.
  Trace::Outside([&] { fold->tables = PackLayers(tensors, perception.size(), hard); });
  const std::lock_guard lock(mutex_);
  folds_[slot] = fold;
  return fold->tables;
}

}  // namespace client

namespace logic {

void Layer::Visit(TreeVisitor& visit) {
  visit("logits", logits);
  visit.Buffer("wires", wires);
}

Tensor Perceive(Tensor state, const Layers& perception, const PerceiveOptions& options) {
  auto [coefficients, wires] =
      PackLayers(LogitsAndWires(perception, {}), perception.size(), options.hard);
  return RunGates(std::move(state), std::move(coefficients), std::move(wires), {},
                  {.perception = GateCounts(perception),
                   .kernels = KernelCount(perception),
                   .periodic = options.periodic});
}

Tensor Update(Tensor features, const Layers& update, const UpdateOptions& options) {
  auto [coefficients, wires] = PackLayers(LogitsAndWires({}, update), 0, options.hard);
  return RunGates(std::move(features), std::move(coefficients), std::move(wires),
                  GateCounts(update));
}

Automaton::Automaton(Layers perception, Layers update, bool periodic)
    : perception(std::move(perception)), update(std::move(update)), periodic(periodic) {}

Tensor Automaton::Run(Tensor state, int64_t steps, const RunOptions& options) const {
  const auto [coefficients, wires] = folds_.Pack(perception, update, options.hard);
  return RunAutomaton(std::move(state), coefficients, wires, GateCounts(update),
                      {.perception = GateCounts(perception),
                       .kernels = KernelCount(perception),
                       .periodic = periodic,
                       .steps = steps,
                       .rate = options.rate,
                       .seed = client::SeedOfRun(options.rate, options.seed)});
}

Circuit Automaton::ToCircuit() const {
  client::Trace::Forbid("extract a circuit");
  const auto [coefficients, wires] = folds_.Pack(perception, update, /*hard=*/true);
  const auto [rows, signals] =
      ExtractCircuit(coefficients, wires, GateCounts(update),
                     {.perception = GateCounts(perception), .kernels = KernelCount(perception)});
  const std::vector<Array> arrays =
      client::Readback(*Value::Of(rows).core, {rows, signals}, client::Readback::Want::kElements,
                       client::Readback::Waiter::kCaller, {})
          .Collect();
  const std::vector<int32_t> numbers = arrays[0].ToVector<int32_t>();
  const std::vector<int32_t> outputs = arrays[1].ToVector<int32_t>();
  std::vector<Circuit::Gate> gates;
  for (size_t i = 0; i < numbers.size(); i += 3) {
    gates.push_back({numbers[i], numbers[i + 1], numbers[i + 2]});
  }
  return {std::ssize(outputs), std::move(gates), {outputs.begin(), outputs.end()}, periodic};
}

void Automaton::Visit(TreeVisitor& visit) {
  visit("perception", perception);
  visit("update", update);
  visit("periodic", periodic);
  visit.Ignore(folds_);
}

}  // namespace logic
}  // namespace tensord
