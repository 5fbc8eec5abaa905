// Each gate gets its few best cuts: tables that give its signal from earlier ones. The cover then
// takes the best cut of each signal that is needed, from the outputs back.
#include "kernels/lookup_tables.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <tuple>

#include "absl/container/inlined_vector.h"
#include "kernels/decision_diagram.h"

namespace tensord::kernels {
namespace {

constexpr size_t kCutsKept = 4;

struct Cut {
  // The inputs ascend, and the last of them fills any places to spare.
  LookupTable table;
  int size;
  // The tables that it takes, where a shared one counts in equal parts for its readers.
  float area;

  std::span<const int32_t> inputs() const { return std::span(table.inputs).first(size); }
};

using Cuts = absl::InlinedVector<Cut, kCutsKept + 1>;

Cut Itself(int32_t signal) { return {{kTableInputs[0], {signal, signal, signal}}, 1, 0}; }

// The answers of `table` as a table of `inputs`, among which its own are.
int AnswersOver(const LookupTable& table, std::span<const int32_t> inputs) {
  int answers = 0;
  for (int row = 0; row < 8; ++row) {
    int where = (table.answers >> row & 1) != 0 ? 0xff : 0;
    for (int i = 0; i < 3; ++i) {
      const int input = kTableInputs[std::ranges::find(inputs, table.inputs[i]) - inputs.begin()];
      where &= (kTableInputs[i] >> row & 1) != 0 ? input : ~input;
    }
    answers |= where;
  }
  return answers;
}

std::optional<Cut> JoinCuts(int function, const Cut& a, const Cut& b) {
  std::array<int32_t, 6> both = {};
  const auto size = std::ranges::set_union(a.inputs(), b.inputs(), both.begin()).out - both.begin();
  if (size > 3) return std::nullopt;
  Cut cut = {.size = static_cast<int>(size)};
  for (int i = 0; i < 3; ++i) cut.table.inputs[i] = both[std::min(i, cut.size - 1)];
  const int left = AnswersOver(a.table, cut.inputs());
  const int right = AnswersOver(b.table, cut.inputs());
  cut.table.answers =
      ir::Answer(function, left >> 4, right >> 4) << 4 | ir::Answer(function, left, right);
  return cut;
}

// By signal, the best first. Each list ends with the signal itself.
std::vector<Cuts> FindCuts(const ir::Circuit& circuit) {
  std::vector<float> readers(circuit.inputs() + circuit.gates.size());
  for (const int32_t signal : circuit.outputs) ++readers[signal];
  for (const ir::Gate& gate : circuit.gates) {
    for (const int32_t signal : {gate.a, gate.b}) ++readers[signal];
  }
  std::vector<Cuts> cuts(readers.size());
  std::vector<Cut> found;
  const auto find = [&](const ir::Gate& gate) {
    for (const Cut& a : cuts[gate.a]) {
      for (const Cut& b : cuts[gate.b]) {
        std::optional<Cut> cut = JoinCuts(gate.function, a, b);
        const auto repeats = [&](const Cut& old) { return old.table.inputs == cut->table.inputs; };
        if (!cut || std::ranges::any_of(found, repeats)) continue;
        cut->area = 1;
        for (const int32_t input : cut->inputs()) cut->area += cuts[input][0].area / readers[input];
        found.push_back(*cut);
      }
    }
    std::ranges::sort(
        found, {}, [](const Cut& cut) { return std::tuple(cut.area, cut.size, cut.table.inputs); });
  };
  for (int32_t signal = 0; signal < std::ssize(cuts); ++signal) {
    found.clear();
    if (signal >= circuit.inputs()) find(circuit.gates[signal - circuit.inputs()]);
    found.resize(std::min(found.size(), kCutsKept));
    found.push_back(Itself(signal));
    cuts[signal].assign(found.begin(), found.end());
  }
  return cuts;
}

TableCircuit Cover(const ir::Circuit& circuit) {
  const std::vector<Cuts> cuts = FindCuts(circuit);
  std::vector<bool> needed(cuts.size());
  for (const int32_t signal : circuit.outputs) needed[signal] = true;
  for (size_t signal = cuts.size(); signal-- > 0;) {
    if (!needed[signal]) continue;
    for (const int32_t input : cuts[signal][0].inputs()) needed[input] = true;
  }

  TableCircuit mapped = {circuit.outputs};
  std::vector<int32_t> renamed(cuts.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (size_t signal = circuit.inputs(); signal < cuts.size(); ++signal) {
    if (!needed[signal]) continue;
    renamed[signal] = static_cast<int32_t>(mapped.inputs() + mapped.tables.size());
    LookupTable& table = mapped.tables.emplace_back(cuts[signal][0].table);
    for (int32_t& input : table.inputs) input = renamed[input];
  }
  for (int32_t& signal : mapped.outputs) signal = renamed[signal];
  return mapped;
}

}  // namespace

TableCircuit MapToTables(const ir::Circuit& circuit) {
  TableCircuit mapped = Cover(circuit);
  if (const std::optional<ir::Circuit> other = ThroughDecisionDiagram(circuit)) {
    TableCircuit rival = Cover(*other);
    if (rival.tables.size() < mapped.tables.size()) return rival;
  }
  return mapped;
}

}  // namespace tensord::kernels
