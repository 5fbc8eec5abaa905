#include "server/graph/idioms/terms.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tensord::graph {
namespace {

// Bounds the time of the analysis, and the depth of its recursions.
constexpr NodeId kMostIdiomNodes = 1024;
constexpr size_t kMostIdiomVariables = std::numeric_limits<decltype(Idiom::Term::reads)>::digits;

class TermReader {
 public:
  explicit TermReader(const Subgraph& loop)
      : loop_(loop), graph_(loop.graph), sources_(graph_.size(), kNoNode) {
    terms_.resize(graph_.size());
  }

  std::optional<Reading> Run() && {
    for (const auto& [node, next, is_stack] : loop_.parameters) {
      if (next != kNoNode && next != node) idiom_.variables.push_back({node, next});
    }
    if (idiom_.variables.empty() || idiom_.variables.size() > kMostIdiomVariables) return {};
    idiom_.device = graph_[idiom_.variables[0].node].device;

    const std::optional<size_t> condition = loop_.loop->condition;
    if (condition) Assume(loop_.parameters[*condition].next, true);
    const std::vector<bool> needed = FindNeeded();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (needed[id] && !Read(id)) return {};
    }
    if (!FindStores()) return {};
    if (condition) idiom_.condition = sources_[loop_.parameters[*condition].next];
    return std::move(reading_);
  }

 private:
  using Role = Idiom::Role;

  static std::span<const NodeId> Operands(const Node& node) {
    const std::span inputs(node.inputs);
    return node.primitive == Primitive::kAlias ? inputs.first(1) : inputs;
  }

  int64_t SizeAt(NodeId id) const { return graph_[id].type.size(); }
  Role RoleOf(NodeId id) const { return terms_[sources_[id]].role; }

  std::vector<bool> FindNeeded() const {
    std::vector<bool> needed(graph_.size());
    for (const NodeId id : loop_.results) needed[id] = true;
    for (const Idiom::Variable& variable : idiom_.variables) needed[variable.node] = true;
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!needed[id]) continue;
      for (const NodeId input : Operands(graph_[id])) needed[input] = true;
    }
    return needed;
  }

  void Assume(NodeId id, bool value) {
    const Node& node = graph_[id];
    if (const NodeId same = SameAs(node); same != kNoNode) return Assume(same, value);
    if (!assumed_.emplace(id, value).second || node.primitive != Primitive::kMap) return;
    if (node.op == ir::ScalarOp::kNot) Assume(node.inputs[0], !value);
    if (node.op != (value ? ir::ScalarOp::kAnd : ir::ScalarOp::kOr)) return;
    for (const NodeId input : node.inputs) Assume(input, value);
  }

  // Of a choice that stands for a `break`: what it gives until then.
  NodeId UsualChoice(const Node& node) const {
    if (node.primitive != Primitive::kMap || node.op != ir::ScalarOp::kSelect) return kNoNode;
    const auto test = assumed_.find(sources_[node.inputs[0]]);
    if (test == assumed_.end()) return kNoNode;
    const NodeId chosen = node.inputs[test->second ? 1 : 2];
    return SizeAt(chosen) == node.type.size() ? chosen : kNoNode;
  }

  bool IsIteration(NodeId id) const {
    return graph_[id].primitive == Primitive::kConstant && graph_[id].slot == loop_.iteration;
  }

  bool Varies(NodeId id) const {
    const auto varies = [&](NodeId input) { return terms_[input].role != Role::kFixed; };
    return IsIteration(id) || idiom_.VariableAt(id) != nullptr ||
           std::ranges::any_of(Operands(graph_[id]), varies);
  }

  static bool IsStore(Primitive primitive) {
    return primitive == Primitive::kUpdate || primitive == Primitive::kScatter;
  }

  // Of these, only the check of an index can fail.
  static bool IsPlain(Primitive primitive) {
    return IsLeaf(primitive) || IsView(primitive) || IsFusible(primitive) || IsStore(primitive) ||
           primitive == Primitive::kAlias;
  }

  bool Read(NodeId id) {
    const Node& node = graph_[id];
    if (!IsPlain(node.primitive) || node.device != idiom_.device) return false;
    if (node.primitive == Primitive::kMap && node.op == ir::ScalarOp::kCheckIndex) {
      reading_.checks.push_back(id);
    }
    sources_[id] = id;
    if (!Varies(id)) {
      terms_[id].role = Role::kFixed;
      return true;
    }
    if (const NodeId same = SameAs(node); same != kNoNode) {
      sources_[id] = sources_[same];
      return true;
    }
    if (const NodeId usual = UsualChoice(node); usual != kNoNode) {
      sources_[id] = sources_[usual];
      idiom_.last_differs = true;
      return true;
    }
    if (IsLeaf(node.primitive)) return ReadLeaf(id);
    if (IsStore(node.primitive)) return ReadStore(id);
    if (node.primitive == Primitive::kGather) return ReadLoad(id, node.inputs[1]);
    if (node.primitive == Primitive::kSlice) {
      if (const NodeId row = RowNumber(node); row != kNoNode) return ReadLoad(id, row);
      terms_[id] = {.role = Role::kArray, .inputs = {sources_[node.inputs[0]]}};
      return RoleOf(node.inputs[0]) == Role::kArray;
    }
    return node.primitive == Primitive::kMap && ReadElement(id, node.inputs);
  }

  // A node that has the same elements in the same order.
  NodeId SameAs(const Node& node) const {
    if (IsLeaf(node.primitive)) return kNoNode;
    const NodeId first = node.inputs[0];
    const auto covers = [&](NodeId part) {
      const bool ascends = std::ranges::all_of(node.dims, [](int64_t step) { return step > 0; });
      return ascends && SizeAt(part) == node.type.size() ? part : kNoNode;
    };
    const auto alone = [&](NodeId element) {
      return SizeAt(element) == 1 && node.type.size() == 1 ? element : kNoNode;
    };
    switch (node.primitive) {
      case Primitive::kAlias:
      case Primitive::kReshape:
        return first;
      case Primitive::kBroadcast:
      case Primitive::kSlice:
        return covers(first);
      case Primitive::kUpdate:
        return covers(node.inputs[1]);
      case Primitive::kMap:
        return node.op == ir::ScalarOp::kCast && graph_[first].type == node.type ? first : kNoNode;
      case Primitive::kReduce: {
        const bool gives_term = node.reduction <= ir::ReduceOp::kMax && !IsInexact(node.type.dtype);
        return gives_term && graph_[first].type == node.type ? first : kNoNode;
      }
      case Primitive::kGather: {  // Clients gather from a repeated 0 to check an index.
        const bool repeats = graph_[first].primitive == Primitive::kBroadcast;
        return alone(repeats ? graph_[first].inputs[0] : first);
      }
      case Primitive::kScatter:
        return node.op == ir::ScalarOp::kAdd ? kNoNode : alone(node.inputs[1]);
      default:
        return kNoNode;
    }
  }

  // The start of a slice or an update that takes the iteration's element of a vector.
  NodeId RowNumber(const Node& node) const {
    if (node.dims.empty()) return kNoNode;
    const NodeId start = node.inputs[node.inputs.size() - node.dims.size()];
    const ir::TensorType& whole = graph_[node.inputs[0]].type;
    return IsIteration(start) && whole.shape[0] == whole.size() ? start : kNoNode;
  }

  bool ReadLeaf(NodeId id) {
    const Idiom::Variable* variable = idiom_.VariableAt(id);
    if (variable == nullptr) {
      terms_[id] = {.role = Role::kCounter, .degree = 1, .followed = true};
      return SizeAt(id) == 1;
    }
    terms_[id].role = SizeAt(id) == 1 ? Role::kElement : Role::kArray;
    if (SizeAt(id) == 1) terms_[id].reads = 1U << (variable - idiom_.variables.data());
    return true;
  }

  bool ReadElement(NodeId id, std::span<const NodeId> inputs) {
    Idiom::Term& term = terms_[id];
    term.role = Role::kElement;
    for (const NodeId input : inputs) {
      if (RoleOf(input) == Role::kArray) return false;
      term.inputs.push_back(sources_[input]);
      term.reads |= terms_[sources_[input]].reads;
    }
    return SizeAt(id) == 1;
  }

  bool ReadLoad(NodeId id, NodeId position) {
    Idiom::Load load = {id, sources_[graph_[id].inputs[0]], sources_[position]};
    while (RoleOf(load.array) == Role::kArray &&
           graph_[load.array].primitive == Primitive::kSlice) {
      if (!SeeThroughSlice(load)) return false;
    }
    idiom_.loads.push_back(load);
    const Role role = RoleOf(load.array);
    return (role == Role::kFixed || role == Role::kArray) && ReadElement(id, {&position, 1});
  }

  // False unless the slice is one line of its input.
  bool SeeThroughSlice(Idiom::Load& load) const {
    const Node& slice = graph_[load.array];
    const auto line = std::ranges::find(slice.type.shape, slice.type.size());
    if (line == slice.type.shape.end()) return false;
    const ir::Strides strides = ir::DenseStrides(graph_[slice.inputs[0]].type.shape);
    const auto axis = line - slice.type.shape.begin();
    load.offset *= slice.dims[axis] * strides[axis];
    load.stride *= slice.dims[axis] * strides[axis];
    for (size_t i = 0; i < strides.size(); ++i) {
      const NodeId start = slice.inputs[1 + i];
      if (IsIteration(start)) return false;
      load.offset += static_cast<int64_t>(graph_.scalars()[graph_[start].slot]) * strides[i];
    }
    load.array = terms_[load.array].inputs[0];
    return true;
  }

  bool ReadStore(NodeId id) {
    const Node& node = graph_[id];
    const NodeId value = node.inputs[1];
    const bool scatters = node.primitive == Primitive::kScatter;
    const NodeId position = scatters ? node.inputs[2] : RowNumber(node);
    const bool adds = node.op == ir::ScalarOp::kAdd;
    if (adds || position == kNoNode || SizeAt(value) != 1 || RoleOf(value) == Role::kArray) {
      return false;
    }
    terms_[id] = {.role = Role::kArray,
                  .inputs = {sources_[node.inputs[0]], sources_[value], sources_[position]}};
    ++stores_;
    return true;
  }

  // Each array must take one store, and there must be no other.
  bool FindStores() {
    for (auto& [node, next, change] : idiom_.variables) {
      next = sources_[next];
      if ((RoleOf(node) == Role::kArray) != (RoleOf(next) == Role::kArray)) return false;
      if (RoleOf(node) != Role::kArray) continue;
      if (!IsStore(graph_[next].primitive) || terms_[next].inputs[0] != node) return false;
      change = Idiom::Change::kStore;
      --stores_;
    }
    return stores_ == 0;
  }

  const Subgraph& loop_;
  const Graph& graph_;
  // By node: the one that stands for it. Only those have a term.
  std::vector<NodeId> sources_;
  // The booleans whose value is known in an iteration that another follows.
  absl::flat_hash_map<NodeId, bool> assumed_;
  Reading reading_;
  Idiom& idiom_ = reading_.idiom;
  std::vector<Idiom::Term>& terms_ = idiom_.terms;
  int stores_ = 0;
};

}  // namespace

std::optional<Reading> ReadTerms(const Subgraph& loop) {
  if (loop.graph.size() > kMostIdiomNodes) return std::nullopt;
  return TermReader(loop).Run();
}

}  // namespace tensord::graph
