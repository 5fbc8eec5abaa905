#include "server/graph/backward.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "server/graph/compute.h"
#include "server/graph/error.h"
#include "server/graph/gradient.h"

namespace tensord::graph {
namespace {

Value SumTo(Value x, const ir::Shape& shape) {
  x = Broadcast(x, BroadcastShapes(x.shape(), shape));
  const int added = x.rank() - static_cast<int>(shape.size());
  ir::Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return Reshape(axes.empty() ? x : Reduce(ir::ReduceOp::kSum, x, axes), shape);
}

void PullBackAlias(Backward& backward, Value x, Value gradient) {
  Pullback pullback = {x, {}, gradient, x.node().dims};
  for (const NodeId id : GradientSources(x.node())) pullback.operands.emplace_back(x.graph(), id);
  const Values gradients = x.node().rule(pullback);
  for (size_t i = 0; i < gradients.size(); ++i) backward.Add(pullback.operands[i], gradients[i]);
}

}  // namespace

void RejectGradient() {
  Reject(ErrorKind::kType, "it has none; pass its operands through stop_gradient to leave it out");
}

Backward::Backward(Graph& graph, std::span<const Value> variables)
    : graph_(graph), first_(graph.size()) {
  for (const Value variable : variables) first_ = std::min(first_, variable.id());
  is_variable_.resize(graph.size() - first_);
  for (const Value variable : variables) is_variable_[variable.id() - first_] = true;
  depends_ = is_variable_;
  for (NodeId id = first_; id < graph.size(); ++id) {
    for (const NodeId source : GradientSources(graph[id])) {
      if (DependsOnVariables({graph, source})) depends_[id - first_] = true;
    }
  }
  gradients_.resize(depends_.size(), kNoNode);
}

bool Backward::DependsOnVariables(Value x) const {
  return x.id() >= first_ && x.id() - first_ < std::ssize(depends_) && depends_[x.id() - first_];
}

void Backward::Add(Value x, Value gradient) {
  if (!Wants(x)) return;
  const Detour detour(x);
  gradient = SumTo(Transfer(ir::IsComplex(x.dtype()) ? gradient : Real(gradient)), x.shape());
  gradient = Cast(gradient, x.dtype());
  if (const std::optional<Value> earlier = TakeIfAny(x)) gradient = *earlier + gradient;
  gradients_[x.id() - first_] = gradient.id();
}

std::optional<Value> Backward::TakeIfAny(Value x) {
  if (!Wants(x) || gradients_[x.id() - first_] == kNoNode) return std::nullopt;
  return Value(graph_, std::exchange(gradients_[x.id() - first_], kNoNode));
}

Value Backward::Take(Value x) {
  if (const std::optional<Value> gradient = TakeIfAny(x)) return *gradient;
  const Detour detour(x);
  return ZerosLike(x);
}

void Backward::Run() {
  const absl::Cleanup restore = [this, was = graph_.op_name] { graph_.op_name = was; };
  for (NodeId id = first_ + std::ssize(depends_); id-- > first_;) {
    if (is_variable_[id - first_] || !depends_[id - first_]) continue;
    const Value x(graph_, id);
    const Detour detour(x);
    graph_.op_name = x.node().op_name;
    if (const absl::Status status = Catch([&] { Visit(x); }); !status.ok()) {
      throw Rejection{WithContext(status, fmt::format("the gradient of {}", x.node().op_name))};
    }
    graph_.CheckRoom();
  }
}

void Backward::Visit(Value x) {
  const Node& node = x.node();
  if (node.primitive == Primitive::kCall) {
    if (const auto seeds = seeds_.extract(x.id())) PullBackCall(*this, x, seeds.mapped());
    return;
  }
  const std::optional<Value> gradient = TakeIfAny(x);
  if (!gradient) return;
  if (node.primitive == Primitive::kResult) {
    seeds_[node.inputs.back()].emplace(node.slot, *gradient);
  } else if (node.primitive == Primitive::kAlias) {
    PullBackAlias(*this, x, *gradient);
  } else {
    PullBack(*this, x, *gradient);
  }
}

}  // namespace tensord::graph
