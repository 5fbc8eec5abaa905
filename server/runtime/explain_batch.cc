#include "server/runtime/explain_batch.h"

#include "server/graph/idioms/idiom.h"
#include "server/graph/subgraph.h"
#include "server/runtime/circumstances.h"

namespace tensord::runtime {
namespace {

// Past this, no further program's plan is shown.
constexpr size_t kMostProgramTextBytes = 1 << 19;

// Its ops are the runs of nodes that have one op's name.
std::string ExplainSubgraph(const graph::Subgraph& subgraph, const plan::Plan& plan,
                            const Setting& setting) {
  std::vector<plan::OpLabel> ops;
  for (graph::NodeId id = 0; id < subgraph.graph.size(); ++id) {
    const char* name = subgraph.graph[id].op_name;
    if (ops.empty() || ops.back().name != name) ops.push_back({name});
    ops.back().end = id + 1;
  }
  std::vector<std::string> inputs;
  inputs.reserve(subgraph.parameters.size());
  for (size_t slot = 0; slot < subgraph.parameters.size(); ++slot) {
    inputs.push_back(fmt::format("parameter {}", slot));
  }
  return plan::Explain(subgraph.graph, plan, ops, inputs, setting.home).text;
}

std::vector<plan::Presence> ExpectedArguments(const plan::Call& call, const plan::Plan& plan,
                                              const plan::Circumstances& circumstances) {
  std::vector<plan::Presence> arguments;
  for (const plan::View& argument : call.arguments) {
    if (argument.slot < std::ssize(circumstances.inputs)) {
      // By the time of the call, it has arrived.
      arguments.push_back(std::min(circumstances.inputs[argument.slot], plan::Presence::kOnHost));
    } else {
      const bool on_host = plan.buffers[argument.slot].on_host;
      arguments.push_back(on_host ? plan::Presence::kOnHost : plan::Presence::kOnGpu);
    }
  }
  return arguments;
}

// Appends the plans of the subgraphs that a plan calls, each once.
struct CallExplainer {
  void Add(const graph::Graph& graph, const plan::Plan& plan,
           const plan::Circumstances& circumstances, const std::string& place) {
    for (size_t i = 0; i < plan.steps.size() && text.size() < kMostProgramTextBytes; ++i) {
      if (!plan.steps[i].call) continue;
      const graph::Subgraph& subgraph = *graph.subgraph(plan.steps[i].call->subgraph);
      const std::string step = fmt::format("step {}{}", i, place);
      if (optimize && subgraph.idiom != nullptr) {
        text += fmt::format("\nthe loop of {} is replaced by {}, wherever it is regular\n", step,
                            graph::DescribeIdiom(subgraph));
      }
      text += fmt::format("\n{} of {}\n", subgraph.loop ? "each iteration" : "the program", step);
      const plan::Circumstances inside = CircumstancesOf(
          setting.machine, subgraph, ExpectedArguments(*plan.steps[i].call, plan, circumstances),
          circumstances.iterations);
      if (const auto [first, added] = shown.emplace(std::pair(&subgraph, inside.Key()), step);
          !added) {
        text += fmt::format("as that of {}\n", first->second);
        continue;
      }
      const plan::Plan own =
          plan::MakePlan(subgraph.graph, plan::ResultsOf(subgraph), optimize, inside);
      text += ExplainSubgraph(subgraph, own, setting);
      Add(subgraph.graph, own, inside, " in " + step);
    }
  }

  const Setting& setting;
  bool optimize;
  std::string& text;
  absl::flat_hash_map<std::pair<const graph::Subgraph*, std::string>, std::string> shown;
};

}  // namespace

plan::Explanation ExplainBatch(const Batch& batch, const Scope& scope, const Setting& setting) {
  Carryover carryover;
  const Lowering lowering = Lower(batch, scope, setting, carryover);
  std::vector<plan::OpLabel> ops;
  for (size_t i = 0; i < lowering.ops.size(); ++i) {
    const Lowering::Op& op = lowering.ops[i];
    ops.push_back({PrintableName(batch.ops[i]), op.end,
                   op.cause ? std::string(op.cause->status.message()) : ""});
  }
  std::vector<std::string> inputs;
  inputs.reserve(lowering.inputs.size());
  for (const Lowering::Input& input : lowering.inputs) {
    inputs.push_back(fmt::format("handle {}", input.handle));
  }
  const plan::Circumstances circumstances = CircumstancesOf(setting.machine, lowering);
  const plan::Plan plan =
      plan::MakePlan(lowering.graph, lowering.results, batch.optimize, circumstances);
  plan::Explanation explanation = plan::Explain(lowering.graph, plan, ops, inputs, setting.home);
  if (!lowering.is_last()) {
    explanation.text += fmt::format(
        "op {} ({}) has a shape that depends on data: the rest is planned when that is known\n",
        carryover.next_op, ops.back().name);
  }
  CallExplainer{setting, batch.optimize, explanation.text}.Add(lowering.graph, plan, circumstances,
                                                               "");
  return explanation;
}

}  // namespace tensord::runtime
