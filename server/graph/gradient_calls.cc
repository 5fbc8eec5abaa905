// Gradients through subgraphs. Nothing inside one is kept: its gradient runs it again. That of a
// loop is a loop the other way, over the states that the first one stacked for it.
#include <utility>
#include <vector>

#include "server/graph/backward.h"
#include "server/graph/gradient.h"
#include "server/graph/subgraph.h"
#include "server/graph/views.h"

namespace tensord::graph {
namespace {

using Edges = std::vector<absl::InlinedVector<NodeId, 4>>;

std::vector<bool> Reachable(const Edges& edges, std::vector<NodeId> pending) {
  std::vector<bool> reached(edges.size());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (reached[id]) continue;
    reached[id] = true;
    pending.insert(pending.end(), edges[id].begin(), edges[id].end());
  }
  return reached;
}

void PullBackOnce(Backward& outer, const Subgraph& subgraph, const Values& arguments,
                  const Backward::Seeds& seeds, Graph& graph) {
  Values parameters = arguments;
  Values variables;
  for (Value& parameter : parameters) {
    if (outer.DependsOnVariables(parameter)) variables.push_back(parameter = Distinct(parameter));
  }
  const Values results =
      Inline(subgraph, subgraph.results, graph, [&](int32_t slot) { return parameters[slot]; });
  Backward inner(graph, variables);
  for (const auto& [index, seed] : seeds) inner.Add(results[index], seed);
  inner.Run();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const auto gradient = inner.TakeIfAny(parameters[i])) outer.Add(arguments[i], *gradient);
  }
}

class LoopGradient {
 public:
  LoopGradient(Backward& outer, Value call, const Values& arguments, const Backward::Seeds& seeds)
      : outer_(outer),
        call_(call),
        graph_(call.graph()),
        forward_(graph_.subgraph(call.node().slot)),
        loop_(*forward_->loop) {
    const auto* argument = arguments.begin();
    int32_t index = 0;
    for (const Subgraph::Parameter& parameter : forward_->parameters) {
      Slot& slot = slots_.emplace_back(Slot{parameter});
      if (!parameter.is_stack) slot.argument = *argument++;
      if (!slot.changes()) continue;
      if (const auto seed = seeds.find(index++); seed != seeds.end()) slot.seed = seed->second;
    }
    FindCarried();
  }

  void Run() {
    if (carried_.empty()) return;
    if (loop_.condition) RejectGradient();
    const std::shared_ptr<const Subgraph> step = DraftStep();

    Body body(graph_);
    Values totals;
    for (const int32_t slot : carried_) totals.push_back(body.Import(Initial(slots_[slot])));
    // The draft says which states the gradient reads, so no others are stacked.
    const auto argument = [&](int32_t position) {
      if (position >= std::ssize(slots_) + std::ssize(totals)) {
        return body.Import(stack_seeds_[position - slots_.size() - totals.size()]);
      }
      if (position >= std::ssize(slots_)) return totals[position - slots_.size()];
      const Slot& slot = slots_[position];
      const bool stays = !slot.changes() || slot.next == slot.node;
      return stays ? body.Import(*slot.argument) : body.RowOf(body.Import(History(position)));
    };
    const Values next = Inline(*step, step->results, body.graph(), argument, body.iteration());
    for (size_t i = 0; i < totals.size(); ++i) body.Feed(totals[i], next[i]);
    const Values gradients =
        body.Repeat({.count = loop_.count, .reverse = !loop_.reverse, .timeout = loop_.timeout});
    for (size_t i = 0; i < carried_.size(); ++i) {
      outer_.Add(*slots_[carried_[i]].argument, gradients[i]);
    }
    if (!histories_.empty()) KeepHistories();
  }

 private:
  struct Slot : Subgraph::Parameter {
    bool changes() const { return next != kNoNode; }

    std::optional<Value> argument;
    // The gradient for its final value.
    std::optional<Value> seed;
    bool depends = false;
  };

  // The parameters that lie on a path from a variable to a seed, through any number of iterations.
  // To carry a zero for another would cost time, and would turn its infinities into NaN.
  void FindCarried() {
    const Graph& inner = forward_->graph;
    Edges readers(inner.size());
    Edges sources(inner.size());
    const auto link = [&](NodeId from, NodeId to) {
      readers[from].push_back(to);
      if (IsInexact(inner[from].type.dtype) || inner[from].primitive == Primitive::kCall) {
        sources[to].push_back(from);
      }
    };
    for (NodeId id = 0; id < inner.size(); ++id) {
      for (const NodeId source : GradientSources(inner[id])) link(source, id);
    }
    std::vector<NodeId> variables;
    std::vector<NodeId> seeded;
    for (const Slot& slot : slots_) {
      if (slot.seed) seeded.push_back(slot.is_stack ? slot.next : slot.node);
      if (slot.is_stack) continue;
      if (slot.changes()) link(slot.next, slot.node);
      if (outer_.DependsOnVariables(*slot.argument)) variables.push_back(slot.node);
    }
    const std::vector<bool> depends = Reachable(readers, std::move(variables));
    const std::vector<bool> matters = Reachable(sources, std::move(seeded));
    for (int32_t i = 0; i < std::ssize(slots_); ++i) {
      Slot& slot = slots_[i];
      slot.depends = depends[slot.node];
      if (slot.depends && matters[slot.node]) carried_.push_back(i);
    }
  }

  // A constant's gradient adds up over the iterations, on top of what it has so far.
  Value Initial(const Slot& slot) {
    if (!slot.changes()) return outer_.Take(*slot.argument);
    const Detour detour(*slot.argument);
    return slot.seed ? *slot.seed : ZerosLike(*slot.argument);
  }

  // One iteration backward. It takes the loop's parameters, the carried gradients and the seeds of
  // the stacks, and gives the carried gradients.
  std::shared_ptr<const Subgraph> DraftStep() {
    Body body(graph_);
    const auto declare = [&](const Slot& slot) {
      return body.Declare(forward_->graph[slot.node].type, forward_->graph[slot.node].device);
    };
    Values parameters;
    Values variables;
    for (const Slot& slot : slots_) {
      parameters.push_back(declare(slot));
      if (slot.depends) variables.push_back(parameters.back());
    }
    std::vector<NodeId> ends;
    Values gradients;
    for (const int32_t i : carried_) {
      ends.push_back(slots_[i].changes() ? slots_[i].next : slots_[i].node);
      gradients.push_back(declare(slots_[i]));
    }
    for (const Slot& slot : slots_) {
      if (!slot.is_stack || !slot.seed) continue;
      ends.push_back(slot.next);
      gradients.push_back(declare(slot));
      stack_seeds_.push_back(*slot.seed);
    }

    const Values values = Inline(
        *forward_, ends, body.graph(), [&](int32_t slot) { return parameters[slot]; },
        body.iteration());
    Backward inner(body.graph(), variables);
    for (size_t i = 0; i < values.size(); ++i) inner.Add(values[i], gradients[i]);
    inner.Run();
    Values results;
    for (const int32_t slot : carried_) results.push_back(inner.Take(parameters[slot]));
    return body.Finish(results);
  }

  // The values that a parameter had, as a result that KeepHistories will give the loop.
  Value History(int32_t slot) {
    const Node& node = forward_->graph[slots_[slot].node];
    const int32_t index = std::ssize(forward_->results) + std::ssize(histories_);
    histories_.push_back(slot);
    return ResultOf(call_, index, {node.type.dtype, Splice(node.type.shape, 0, 0, {loop_.count})},
                    node.device);
  }

  // Puts a loop that also stacks those in the place of the first, so that it runs only once.
  void KeepHistories() {
    Body body(graph_);
    Values parameters;
    for (const Slot& slot : slots_) {
      const Node& node = forward_->graph[slot.node];
      parameters.push_back(body.Declare(node.type, node.device, slot.is_stack));
    }
    // First, so that the iteration may overwrite them.
    for (const int32_t slot : histories_) body.Stack(parameters[slot], loop_.count);
    std::vector<NodeId> wanted = forward_->results;
    wanted.insert(wanted.end(), forward_->reported.begin(), forward_->reported.end());
    const Values values = Inline(
        *forward_, wanted, body.graph(), [&](int32_t slot) { return parameters[slot]; },
        body.iteration());
    const auto* value = values.begin();
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].changes()) body.Feed(parameters[i], *value++);
    }
    while (value != values.end()) body.Report(*value++);
    graph_[call_.id()].slot = graph_.AddSubgraph(body.Finish(loop_));
  }

  Backward& outer_;
  const Value call_;
  Graph& graph_;
  const std::shared_ptr<const Subgraph> forward_;
  const Loop& loop_;
  std::vector<Slot> slots_;
  std::vector<int32_t> carried_;
  Values stack_seeds_;
  std::vector<int32_t> histories_;
};

}  // namespace

void PullBackCall(Backward& backward, Value call, const Backward::Seeds& seeds) {
  Graph& graph = call.graph();
  Values arguments;
  for (const NodeId id : call.node().inputs) arguments.emplace_back(graph, id);
  const Subgraph& subgraph = *graph.subgraph(call.node().slot);
  // All of it is walked, however little is copied.
  graph.spent += subgraph.graph.size();
  if (!subgraph.loop) return PullBackOnce(backward, subgraph, arguments, seeds, graph);
  LoopGradient(backward, call, arguments, seeds).Run();
}

}  // namespace tensord::graph
