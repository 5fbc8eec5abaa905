#include "kernels/decision_diagram.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/ir/circuit_builder.h"

namespace tensord::kernels {
namespace {

// Reduced and ordered. Nodes 0 and 1 are the constants, and every other follows its children.
class Diagram {
 public:
  // Bounds the depth of the recursion.
  static constexpr int32_t kMostInputs = 1024;

  explicit Diagram(int32_t inputs) : inputs_(inputs) {}

  bool is_exhausted() const { return answers_.size() >= kMostSteps; }

  // A rule tends to treat a cell's neighbours alike and the cell itself otherwise, and like inputs
  // are best asked about in a row. So the cell's own channels come last.
  int32_t Input(int32_t signal) {
    return Choice(signal + (signal % ir::kWindowCells == ir::kWindowCentre ? inputs_ : 0), 0, 1);
  }

  // Meaningless once it is exhausted.
  int32_t Apply(int function, int32_t a, int32_t b) {
    if (std::max(a, b) <= 1) return ir::Answer(function, a, b) & 1;
    if (is_exhausted()) return 0;
    if (const auto known = answers_.find({function, a, b}); known != answers_.end()) {
      return known->second;
    }
    const int32_t rank = std::min(nodes_[a].rank, nodes_[b].rank);
    const auto split = [&](int32_t x) {
      return nodes_[x].rank == rank ? nodes_[x] : Node{0, x, x};
    };
    const Node left = split(a);
    const Node right = split(b);
    const int32_t low = Apply(function, left.low, right.low);
    const int32_t node = Choice(rank, low, Apply(function, left.high, right.high));
    answers_[{function, a, b}] = node;
    return node;
  }

  ir::Circuit ToCircuit(const std::vector<int32_t>& roots) const {
    using Builder = ir::CircuitBuilder;
    constexpr int kAnd = ir::kFunctionA & ir::kFunctionB;
    constexpr int kOnlyB = ~ir::kFunctionA & ir::kFunctionB;
    constexpr int kOr = ir::kFunctionA | ir::kFunctionB;
    Builder builder(std::ssize(roots));
    std::vector<Builder::Bit> bits = {Builder::Constant(false), Builder::Constant(true)};
    for (const auto [rank, low, high] : std::span(nodes_).subspan(2)) {
      const Builder::Bit input = Builder::Input(rank % inputs_);
      const Builder::Bit if_set = builder.Add(kAnd, input, bits[high]);
      bits.push_back(builder.Add(kOr, if_set, builder.Add(kOnlyB, input, bits[low])));
    }
    std::vector<Builder::Bit> outputs(roots.size());
    std::ranges::transform(roots, outputs.begin(), [&](int32_t root) { return bits[root]; });
    return builder.Finish(outputs);
  }

 private:
  static constexpr size_t kMostSteps = 1 << 16;
  static constexpr int32_t kLastRank = std::numeric_limits<int32_t>::max();

  // It asks about the input of this rank.
  struct Node {
    int32_t rank;
    int32_t low;
    int32_t high;
  };

  int32_t Choice(int32_t rank, int32_t low, int32_t high) {
    if (low == high) return low;
    const auto [known, added] = numbers_.try_emplace({rank, low, high}, nodes_.size());
    if (added) nodes_.push_back({rank, low, high});
    return known->second;
  }

  int32_t inputs_;
  std::vector<Node> nodes_ = {{kLastRank, 0, 0}, {kLastRank, 1, 1}};
  absl::flat_hash_map<std::tuple<int32_t, int32_t, int32_t>, int32_t> numbers_;
  absl::flat_hash_map<std::tuple<int, int32_t, int32_t>, int32_t> answers_;
};

}  // namespace

std::optional<ir::Circuit> ThroughDecisionDiagram(const ir::Circuit& circuit) {
  if (circuit.inputs() > Diagram::kMostInputs) return std::nullopt;
  Diagram diagram(circuit.inputs());
  std::vector<int32_t> nodes(circuit.inputs());
  for (int32_t signal = 0; signal < circuit.inputs(); ++signal) {
    nodes[signal] = diagram.Input(signal);
  }
  for (const auto [function, a, b] : circuit.gates) {
    nodes.push_back(diagram.Apply(function, nodes[a], nodes[b]));
    if (diagram.is_exhausted()) return std::nullopt;
  }
  std::vector<int32_t> roots = circuit.outputs;
  for (int32_t& root : roots) root = nodes[root];
  return diagram.ToCircuit(roots);
}

}  // namespace tensord::kernels
