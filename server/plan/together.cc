// Ops on small grids are too short to be worth a launch each, so independent ones share one.
#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "server/plan/passes.h"

namespace tensord::plan {
namespace {

using graph::Node;
using graph::Primitive;

// Of one launch's results. Larger ones gain nothing from sharing it.
constexpr int64_t kMostBytesTogether = 8 << 20;
// Of the results that are alive only because they were made ahead of their turn.
constexpr int64_t kMostBytesEarly = 2 * kMostBytesTogether;

bool CanShare(const Node& node) {
  return node.primitive == Primitive::kSpecial &&
         ir::SharesLaunches(static_cast<ir::Skeleton>(node.dims[0]));
}

bool CanShare(const Step& step) {
  return step.launches.size() == 1 && ir::SharesLaunches(step.launches[0].kernel.skeleton);
}

bool FitsOneLaunch(int64_t count, int64_t bytes) {
  return count <= ir::kMostTogether && bytes <= kMostBytesTogether;
}

// Keeps the order, except that a node that can share brings the earliest of its like that are ready
// along. To run all that are ready would keep a whole level of the graph alive.
class Scheduler {
 public:
  explicit Scheduler(const Dag& dag) : dag_(dag), states_(dag.size()), moved_(dag.size(), -1) {
    for (NodeId id = 0; id < dag.size(); ++id) {
      states_[id].missing_inputs = std::ssize(dag.nodes[id].inputs);
      for (const NodeId input : dag.nodes[id].inputs) states_[input].readers.push_back(id);
    }
  }

  // The new position of each node.
  std::vector<NodeId> Run() && {
    for (NodeId id = 0; id < dag_.size(); ++id) {
      if (IsLeaf(dag_.nodes[id].primitive)) Place({id});
    }
    for (NodeId id = 0; id < dag_.size(); ++id) {
      if (moved_[id] < 0) Place(CanShare(dag_.nodes[id]) ? TakeReady() : std::vector{id});
      StopCounting(id);
    }
    return std::move(moved_);
  }

 private:
  struct State {
    absl::InlinedVector<NodeId, 4> readers;
    // Those that have no place yet.
    int64_t missing_inputs = 0;
    // By the nodes that have been taken for a launch.
    int64_t reads = 0;
    // Its part of `early_bytes_`.
    int64_t early_bytes = 0;
  };

  // The first is the one whose turn it is.
  std::vector<NodeId> TakeReady() {
    std::vector<NodeId> taken;
    for (int64_t bytes = 0; !ready_.empty(); ready_.pop()) {
      const NodeId id = ready_.top();
      const int64_t own = dag_.nodes[id].type.bytes();
      bytes += own;
      const bool fits =
          FitsOneLaunch(std::ssize(taken) + 1, bytes) && early_bytes_ + own <= kMostBytesEarly;
      if (!fits && !taken.empty()) break;
      // One that nothing reads is a result, which would last to the end anyway.
      if (!taken.empty() && !states_[id].readers.empty()) {
        early_bytes_ += states_[id].early_bytes = own;
      }
      for (const NodeId input : dag_.nodes[id].inputs) {
        if (++states_[input].reads == std::ssize(states_[input].readers)) StopCounting(input);
      }
      taken.push_back(id);
    }
    return taken;
  }

  void StopCounting(NodeId id) { early_bytes_ -= std::exchange(states_[id].early_bytes, 0); }

  // Slices cost nothing, so they follow at once.
  void Place(std::vector<NodeId> nodes) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      moved_[nodes[i]] = placed_++;
      for (const NodeId reader : states_[nodes[i]].readers) {
        if (--states_[reader].missing_inputs > 0) continue;
        if (CanShare(dag_.nodes[reader])) ready_.push(reader);
        if (dag_.nodes[reader].primitive == Primitive::kSlice) nodes.push_back(reader);
      }
    }
  }

  const Dag& dag_;
  std::vector<State> states_;
  std::vector<NodeId> moved_;
  NodeId placed_ = 0;
  int64_t early_bytes_ = 0;
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready_;
};

}  // namespace

void BringTogether(Dag& dag) {
  if (std::ranges::none_of(dag.nodes, [](const Node& node) { return CanShare(node); })) return;
  const std::vector<NodeId> moved = Scheduler(dag).Run();
  Dag ordered = {std::vector<Node>(dag.size()), std::vector<NodeId>(dag.size()), {}, dag.results};
  for (NodeId id = 0; id < dag.size(); ++id) {
    for (NodeId& input : dag.nodes[id].inputs) input = moved[input];
    ordered.nodes[moved[id]] = std::move(dag.nodes[id]);
    ordered.origins[moved[id]] = dag.origins[id];
  }
  for (Result& result : ordered.results) result.node = moved[result.node];
  dag = std::move(ordered);
}

void FindCompanions(Plan& plan) {
  for (auto first = plan.steps.begin(); first != plan.steps.end(); first += 1 + first->companions) {
    // The steps of one side fill buffers in the order of their numbers.
    const auto joins = [&](const Step& step) {
      return CanShare(step) && step.device == first->device && step.on_host == first->on_host &&
             (step.reads.empty() || step.reads.back() < first->output);
    };
    int64_t bytes = 0;
    for (auto step = first; step != plan.steps.end() && joins(*step); ++step) {
      bytes += step->type.bytes();
      if (!FitsOneLaunch(step - first + 1, bytes)) break;
      first->companions = static_cast<int32_t>(step - first);
    }
  }
}

}  // namespace tensord::plan
