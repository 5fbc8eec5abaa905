#include "server/graph/idioms/idiom.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "server/graph/idioms/draft.h"
#include "server/graph/idioms/terms.h"

namespace tensord::graph {
namespace {

using ir::ScalarOp;
using Change = Idiom::Change;
using Role = Idiom::Role;

constexpr int kMostDegree = 6;

// Finds the counters among the elements, and how each variable changes.
class Classifier {
 public:
  Classifier(const Subgraph& loop, Reading& reading)
      : graph_(loop.graph),
        idiom_(reading.idiom),
        terms_(idiom_.terms),
        places_(reading.checks),
        classified_(graph_.size()) {
    std::erase_if(places_, [&](NodeId id) { return terms_[id].role == Role::kFixed; });
    for (const Idiom::Load& load : idiom_.loads) places_.push_back(load.position);
    for (const auto& [node, next, change] : idiom_.variables) {
      if (change == Change::kStore) places_.push_back(terms_[next].inputs[2]);
    }
    in_place_ = Sources(places_);
  }

  bool Run() {
    if (!ClassifyVariables()) return false;
    if (!std::ranges::all_of(places_, [&](NodeId id) { return IsLinear(id); })) return false;
    std::vector<NodeId> wanted = places_;
    for (const auto& [node, next, change] : idiom_.variables) {
      if (change == Change::kCount) wanted.insert(wanted.end(), {node, next});
      if (change == Change::kAssign && (Degree(next) || IsTest(next))) wanted.push_back(next);
    }
    const std::vector<bool> followed = Sources(wanted);
    for (NodeId id = 0; id < graph_.size(); ++id) terms_[id].followed |= followed[id];
    return true;
  }

 private:
  ir::DType DTypeOf(NodeId id) const { return graph_[id].type.dtype; }

  // By node: whether any of `ends` is computed from it.
  std::vector<bool> Sources(std::span<const NodeId> ends) const {
    std::vector<bool> reached(graph_.size());
    for (const NodeId id : ends) reached[id] = true;
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!reached[id]) continue;
      for (const NodeId input : terms_[id].inputs) reached[input] = true;
    }
    return reached;
  }

  // Each after those that it reads. False if some read each other.
  bool ClassifyVariables() {
    uint32_t open = 0;
    for (const Idiom::Variable& variable : idiom_.variables) open |= terms_[variable.node].reads;
    while (open != 0) {
      const auto ready = std::ranges::find_if(idiom_.variables, [&](const Idiom::Variable& one) {
        const uint32_t own = terms_[one.node].reads;
        return (open & own) != 0 && (terms_[one.next].reads & open & ~own) == 0;
      });
      if (ready == idiom_.variables.end() || !ClassifyVariable(*ready)) return false;
      open &= ~terms_[ready->node].reads;
    }
    return true;
  }

  bool ClassifyVariable(Idiom::Variable& variable) {
    if (!Reads(variable.next, variable)) return true;
    const ir::DType dtype = DTypeOf(variable.node);
    if (IsInexact(dtype)) return false;  // Another order would round differently.
    if (const std::optional<int> degree = CounterDegree(variable)) {
      terms_[variable.node].role = Role::kCounter;
      terms_[variable.node].degree = *degree;
      variable.change = Change::kCount;
      return true;
    }
    for (const Change change : {Change::kSum, Change::kLeast, Change::kGreatest}) {
      if (!OnlyFolds(variable, change)) continue;
      variable.change = change;
      // No primitive gives the running extremes of integers.
      return change == Change::kSum ? IsInteger(dtype) : !IsInteger(dtype) || !IsRead(variable);
    }
    return false;
  }

  bool Reads(NodeId id, const Idiom::Variable& variable) const {
    return (terms_[id].reads & terms_[variable.node].reads) != 0;
  }

  // By any other variable.
  bool IsRead(const Idiom::Variable& variable) const {
    return std::ranges::any_of(idiom_.variables, [&](const Idiom::Variable& other) {
      const bool stores = other.change == Change::kStore;
      return &other != &variable &&
             Reads(stores ? terms_[other.next].inputs[1] : other.next, variable);
    });
  }

  // Of a node that combines a variable with something else as `change` does: (variable, other).
  std::optional<std::pair<NodeId, NodeId>> Split(NodeId id, const Idiom::Variable& variable,
                                                 Change change) const {
    const Node& node = graph_[id];
    if (node.primitive != Primitive::kMap) return std::nullopt;
    const bool is_bool = node.type.dtype == ir::DType::kBool;
    const bool subtracts = change == Change::kSum && node.op == ScalarOp::kSubtract;
    const ScalarOp least = is_bool ? ScalarOp::kAnd : ScalarOp::kMinimum;
    const ScalarOp greatest = is_bool ? ScalarOp::kOr : ScalarOp::kMaximum;
    const ScalarOp extreme = change == Change::kLeast ? least : greatest;
    if (!subtracts && node.op != (change == Change::kSum ? ScalarOp::kAdd : extreme)) return {};
    const NodeId left = terms_[id].inputs[0];
    const NodeId right = terms_[id].inputs[1];
    if (!Reads(right, variable)) return std::pair(left, right);
    if (subtracts || Reads(left, variable)) return std::nullopt;
    return std::pair(right, left);
  }

  std::optional<int> CounterDegree(const Idiom::Variable& variable) {
    if (!IsInteger(DTypeOf(variable.node))) return std::nullopt;
    int degree = 1;
    for (NodeId id = variable.next; id != variable.node;) {
      const auto parts = Split(id, variable, Change::kSum);
      const std::optional<int> added = parts ? Degree(parts->second) : std::nullopt;
      if (!added || *added >= kMostDegree) return std::nullopt;
      degree = std::max(degree, *added + 1);
      id = parts->first;
    }
    return degree;
  }

  // Whether its next value is its own, combined with something that does not depend on it.
  bool OnlyFolds(const Idiom::Variable& variable, Change change) const {
    std::vector<bool> folds(graph_.size());
    folds[variable.node] = true;
    // A choice may also clear or set a flag for good.
    const auto keeps_or_decides = [&](NodeId id) {
      const Node& node = graph_[id];
      const bool is_flag =
          node.primitive == Primitive::kConstant && DTypeOf(id) == ir::DType::kBool;
      if (!is_flag) return static_cast<bool>(folds[id]);
      return change == (graph_.scalars()[node.slot] != 0 ? Change::kGreatest : Change::kLeast);
    };
    for (NodeId id = variable.node + 1; id <= variable.next; ++id) {
      const Node& node = graph_[id];
      if (node.primitive != Primitive::kMap || !Reads(id, variable)) continue;
      const auto& inputs = terms_[id].inputs;
      if (node.op == ScalarOp::kSelect) {
        folds[id] = !Reads(inputs[0], variable) && keeps_or_decides(inputs[1]) &&
                    keeps_or_decides(inputs[2]);
      } else if (node.op == ScalarOp::kCast) {  // A wider sum has the same low bits.
        folds[id] = change == Change::kSum && folds[inputs[0]] && IsInteger(node.type.dtype) &&
                    SizeOf(node.type.dtype) >= SizeOf(DTypeOf(variable.node));
      } else if (const auto parts = Split(id, variable, change)) {
        folds[id] = folds[parts->first];
      }
    }
    return folds[variable.next];
  }

  // None unless it is a counter, or a fixed integer.
  std::optional<int> Degree(NodeId id) {
    const Role role = Classify(id);
    if (role == Role::kCounter) return terms_[id].degree;
    return role == Role::kFixed && IsInteger(DTypeOf(id)) ? std::optional(0) : std::nullopt;
  }

  bool IsLinear(NodeId id) { return Degree(id).value_or(2) <= 1; }

  bool IsTest(NodeId id) {
    const Role role = Classify(id);
    return role == Role::kTest || (role == Role::kFixed && DTypeOf(id) == ir::DType::kBool);
  }

  // The variables that it reads have been classified.
  Role Classify(NodeId id) {
    Idiom::Term& term = terms_[id];
    if (term.role != Role::kElement || graph_[id].primitive != Primitive::kMap || classified_[id]) {
      return term.role;
    }
    classified_[id] = true;
    if (DTypeOf(id) == ir::DType::kBool && MapIsTest(id)) term.role = Role::kTest;
    if (const auto degree = IsInteger(DTypeOf(id)) ? MapDegree(id) : std::nullopt) {
      term.role = Role::kCounter;
      term.degree = *degree;
    }
    return term.role;
  }

  bool MapIsTest(NodeId id) {
    const ScalarOp op = graph_[id].op;
    const auto& inputs = terms_[id].inputs;
    const bool is_logic =
        op == ScalarOp::kNot || op == ScalarOp::kAnd || op == ScalarOp::kOr || op == ScalarOp::kXor;
    if (!is_logic && !IsComparison(op)) return false;
    return std::ranges::all_of(inputs, [&](NodeId x) { return IsTest(x) || IsLinear(x); });
  }

  std::optional<int> MapDegree(NodeId id) {
    const ScalarOp op = graph_[id].op;
    std::span<const NodeId> inputs = terms_[id].inputs;
    if (op == ScalarOp::kSelect) {
      if (!IsTest(inputs[0])) return std::nullopt;
      inputs = inputs.subspan(1);
    }
    if (!std::ranges::all_of(inputs, [&](NodeId x) { return Degree(x).has_value(); })) return {};
    const int first = terms_[inputs.front()].degree;
    const int last = terms_[inputs.back()].degree;
    const int most = std::max(first, last);
    const auto only_if = [](bool holds, int degree) {
      return holds ? std::optional(degree) : std::nullopt;
    };
    switch (op) {
      case ScalarOp::kAdd:
      case ScalarOp::kSubtract:
      case ScalarOp::kNegate:
        return most;
      case ScalarOp::kMultiply:
        return only_if(first + last <= kMostDegree, first + last);
      // The rest are lines only for a while, and Counters finds out for how long.
      case ScalarOp::kCast:
      case ScalarOp::kBitcast:
        return only_if(most <= 1 || SizeOf(DTypeOf(id)) <= SizeOf(DTypeOf(inputs[0])), most);
      // That may be briefly, so these count only where an element would not do.
      case ScalarOp::kCheckIndex:
      case ScalarOp::kRemainder:
        return only_if(in_place_[id] && first <= 1 && last == 0, most);
      case ScalarOp::kMinimum:
      case ScalarOp::kMaximum:
      case ScalarOp::kSelect:
        return only_if(in_place_[id] && most <= 1, most);
      default:
        return std::nullopt;
    }
  }

  const Graph& graph_;
  Idiom& idiom_;
  std::vector<Idiom::Term>& terms_;
  // The indices that vary, and the positions of loads and stores.
  std::vector<NodeId> places_;
  // By node: whether it is a part of one of those.
  std::vector<bool> in_place_;
  std::vector<bool> classified_;
};

// It also makes the fixed checks, so that no leap passes over one that fails.
void AddProbe(const Subgraph& loop, Reading& reading) {
  Idiom& idiom = reading.idiom;
  for (NodeId id = 0; id < loop.graph.size(); ++id) {
    const Primitive primitive = loop.graph[id].primitive;
    const bool is_start = idiom.terms[id].role == Role::kFixed || primitive == Primitive::kInput;
    if (is_start && idiom.IsKnown(id) && primitive != Primitive::kConstant) {
      idiom.probed.push_back(id);
    }
  }
  std::vector<NodeId> wanted = idiom.probed;
  for (const NodeId id : reading.checks) {
    if (idiom.terms[id].role == Role::kFixed) wanted.push_back(id);
  }
  Draft draft(loop, idiom.device);
  idiom.probe = draft.Finish(draft.Inline(wanted));
}

std::string_view NameOf(const Idiom& idiom, const Idiom::Variable& variable) {
  switch (variable.change) {
    case Change::kCount:
      return "a closed form";
    case Change::kSum:
      return "a sum";
    case Change::kLeast:
    case Change::kGreatest:
      return "a reduction";
    case Change::kAssign:
      return variable.next == idiom.condition && !idiom.IsKnown(variable.next) ? "a search" : "";
    case Change::kStore:
      break;
  }
  const NodeId value = idiom.terms[variable.next].inputs[1];
  if (idiom.terms[value].role == Role::kFixed) return "a fill";
  return idiom.LoadAt(value) != nullptr ? "a copy" : "a map";
}

}  // namespace

const Idiom::Variable* Idiom::VariableAt(NodeId node) const {
  const auto found = std::ranges::find(variables, node, &Variable::node);
  return found == variables.end() ? nullptr : &*found;
}

const Idiom::Load* Idiom::LoadAt(NodeId node) const {
  const auto found = std::ranges::find(loads, node, &Load::node);
  return found == loads.end() ? nullptr : &*found;
}

std::shared_ptr<const Idiom> FindIdiom(const Subgraph& loop) {
  // Whoever asks for reports wants to see the iterations.
  if (!loop.reported.empty()) return nullptr;
  std::optional<Reading> reading = ReadTerms(loop);
  if (!reading || !Classifier(loop, *reading).Run()) return nullptr;
  AddProbe(loop, *reading);
  return std::make_shared<Idiom>(std::move(reading->idiom));
}

std::string DescribeIdiom(const Subgraph& loop) {
  std::vector<std::string> names;
  for (const Idiom::Variable& variable : loop.idiom->variables) {
    const std::string name(NameOf(*loop.idiom, variable));
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? "its last iteration" : absl::StrJoin(names, " and ");
}

}  // namespace tensord::graph
