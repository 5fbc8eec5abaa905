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

// Results that exist at once only because they share a launch. Larger ones gain nothing from it.
constexpr int64_t kMostBytesTogether = 8 << 20;

bool CanShare(const Node& node) {
  return node.primitive == Primitive::kSpecial &&
         ir::SharesLaunches(static_cast<ir::Skeleton>(node.dims[0]));
}

bool CanShare(const Step& step) {
  return step.launches.size() == 1 && ir::SharesLaunches(step.launches[0].kernel.skeleton);
}

bool HasRoom(int64_t count, int64_t bytes) {
  return count < ir::kMostTogether && bytes < kMostBytesTogether;
}

// Keeps the order, except that a node that can share brings the earliest of its like that are ready
// along. To run all that are ready would keep a whole level of the graph alive.
class Scheduler {
 public:
  explicit Scheduler(const Dag& dag) : dag_(dag), readers_(dag.size()), moved_(dag.size(), -1) {
    for (NodeId id = 0; id < dag.size(); ++id) {
      missing_.push_back(std::ssize(dag.nodes[id].inputs));
      for (const NodeId input : dag.nodes[id].inputs) readers_[input].push_back(id);
    }
  }

  // The new position of each node.
  std::vector<NodeId> Run() && {
    for (NodeId id = 0; id < dag_.size(); ++id) {
      if (IsLeaf(dag_.nodes[id].primitive)) Place({id});
    }
    for (NodeId id = 0; id < dag_.size(); ++id) {
      if (moved_[id] < 0) Place(CanShare(dag_.nodes[id]) ? TakeReady() : std::vector{id});
    }
    return std::move(moved_);
  }

 private:
  std::vector<NodeId> TakeReady() {
    std::vector<NodeId> taken;
    for (int64_t bytes = 0; !ready_.empty() && HasRoom(std::ssize(taken), bytes); ready_.pop()) {
      taken.push_back(ready_.top());
      bytes += dag_.nodes[ready_.top()].type.bytes();
    }
    return taken;
  }

  // Slices cost nothing, so they follow at once.
  void Place(std::vector<NodeId> nodes) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      moved_[nodes[i]] = placed_++;
      for (const NodeId reader : readers_[nodes[i]]) {
        if (--missing_[reader] > 0) continue;
        if (CanShare(dag_.nodes[reader])) ready_.push(reader);
        if (dag_.nodes[reader].primitive == Primitive::kSlice) nodes.push_back(reader);
      }
    }
  }

  const Dag& dag_;
  std::vector<absl::InlinedVector<NodeId, 4>> readers_;
  // The inputs of each node that have no place yet.
  std::vector<int64_t> missing_;
  std::vector<NodeId> moved_;
  NodeId placed_ = 0;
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
    // Buffers are numbered in the order of the steps that fill them.
    const auto joins = [&](const Step& step) {
      return CanShare(step) && step.device == first->device &&
             (step.reads.empty() || step.reads.back() < first->output);
    };
    int64_t bytes = 0;
    for (auto step = first;
         step != plan.steps.end() && joins(*step) && HasRoom(step - first, bytes); ++step) {
      first->companions = static_cast<int32_t>(step - first);
      bytes += step->type.bytes();
    }
  }
}

}  // namespace tensord::plan
