#include "server/graph/idioms/stretch.h"

#include <algorithm>
#include <utility>

#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

// A short pattern is first repeated to this length, since a kernel is slow on short rows.
constexpr int64_t kTileLength = 4096;

// A vector, repeated until it has at least `length` elements.
Value Tile(Value x, int64_t length) {
  const int64_t size = x.type().size();
  return Flatten(Broadcast(x, {(length + size - 1) / size, size}));
}

Region RegionAlong(const Counters::Line& positions, int64_t count) {
  const auto step = static_cast<int64_t>(positions.step);
  return {{static_cast<int64_t>(positions.first)}, {count}, {step == 0 ? 1 : step}};
}

Value IntegerConstant(Graph& graph, Counters::Integer number, const ir::TensorType& type) {
  number = Wrap(number, type.dtype);
  const Literal literal =
      number < 0 ? Literal(static_cast<int64_t>(number)) : Literal(static_cast<uint64_t>(number));
  return Constant(graph, literal, type.dtype, type.shape);
}

}  // namespace

Counters::Line PositionsOf(const Counters& counters, const Idiom::Load& load) {
  const auto [first, step] = counters.LineOf(load.position);
  return {load.offset + load.stride * first, load.stride * step};
}

Stretch::Stretch(const Subgraph& loop, const Counters& counters, const Periods& periods,
                 int64_t length)
    : loop_(loop),
      idiom_(*loop.idiom),
      counters_(counters),
      periods_(periods),
      length_(length),
      draft_(loop, idiom_.device),
      initials_(loop.graph.size(), kNoNode) {
  std::vector<NodeId> given;
  for (NodeId id = 0; id < loop.graph.size(); ++id) {
    const bool is_fixed = idiom_.terms[id].role == Idiom::Role::kFixed;
    if (is_fixed || loop.graph[id].primitive == Primitive::kInput) given.push_back(id);
  }
  const Values copies = draft_.Inline(given);
  for (size_t i = 0; i < given.size(); ++i) initials_[given[i]] = copies[i].id();
  backward_ = periods.empty() && OnlyStoresDownward();
}

bool Stretch::OnlyStoresDownward() const {
  return std::ranges::all_of(idiom_.variables, [&](const Idiom::Variable& variable) {
    const auto [node, next, change] = variable;
    if (change == Idiom::Change::kStore) {
      return counters_.LineOf(idiom_.terms[next].inputs[2]).step < 0;
    }
    if (change == Idiom::Change::kCount) return idiom_.terms[node].degree == 1;
    return idiom_.IsKnown(next) && IsCondition(variable);
  });
}

bool Stretch::IsCondition(const Idiom::Variable& variable) const {
  return loop_.loop->condition == static_cast<size_t>(loop_.graph[variable.node].slot);
}

Counters::Line Stretch::InOrder(const Counters::Line& line) const {
  return backward_ ? Counters::Line{line.first + line.step * (length_ - 1), -line.step} : line;
}

Value Stretch::Vector(NodeId id) {
  if (const auto found = vectors_.find(id); found != vectors_.end()) return found->second;
  const Value vector = Build(id);
  vectors_.emplace(id, vector);
  return vector;
}

Value Stretch::Build(NodeId id) {
  const Idiom::Term& term = idiom_.terms[id];
  if (term.role == Idiom::Role::kFixed) return Spread(Initial(id));
  if (term.role == Idiom::Role::kCounter && term.followed && term.degree <= 1) return Ramp(id);
  if (const Idiom::Load* load = idiom_.LoadAt(id)) return Load(*load);
  if (const Idiom::Variable* variable = idiom_.VariableAt(id)) {
    return Concat(Values{Flatten(Initial(id)), SliceAxis(Running(*variable), 0, 0, length_ - 1)},
                  0);
  }
  Values inputs;
  for (const NodeId input : term.inputs) inputs.push_back(Vector(input));
  return MapOf(id, inputs);
}

Value Stretch::Spread(Value element) const { return Broadcast(Flatten(element), {length_}); }

Value Stretch::Ramp(NodeId id) const {
  Graph& graph = draft_.graph();
  const ir::DType dtype = loop_.graph[id].type.dtype;
  const auto [first, step] = InOrder(counters_.LineOf(id));
  return Cast(Iota(graph, {length_}), dtype) * IntegerConstant(graph, step, {dtype}) +
         IntegerConstant(graph, first, {dtype});
}

Value Stretch::Load(const Idiom::Load& load) const {
  const bool is_stored = initials_[load.array] == kNoNode;
  const Value array = Flatten(Initial(is_stored ? idiom_.terms[load.array].inputs[0] : load.array));
  const Counters::Line positions = InOrder(PositionsOf(counters_, load));
  if (positions.step == 0) return Spread(Slice(array, RegionAlong(positions, 1)));
  const auto found = periods_.find(load.node);
  if (found == periods_.end() || found->second >= length_) {
    return Slice(array, RegionAlong(positions, length_));
  }
  const int64_t period = found->second;
  const Value pattern = Slice(array, RegionAlong(positions, period));
  return SliceAxis(Tile(Tile(pattern, std::min(length_, kTileLength)), length_), 0, 0, length_);
}

Value Stretch::MapOf(NodeId id, const Values& inputs) const {
  const Node& one = loop_.graph[id];
  Node node = {.primitive = Primitive::kMap, .op = one.op, .type = {one.type.dtype, {length_}}};
  for (const Value input : inputs) node.inputs.push_back(input.id());
  return draft_.graph().Add(std::move(node));
}

// What each iteration folds into it: its next value, had it been 0 or, for an extreme, its first.
Value Stretch::Contributions(const Idiom::Variable& variable) {
  const Value initial = Initial(variable.node);
  const bool is_extreme =
      variable.change == Idiom::Change::kLeast || variable.change == Idiom::Change::kGreatest;
  Built built = {{variable.node, Spread(is_extreme ? initial : ZerosLike(initial))}};
  return Substitute(variable.next, idiom_.terms[variable.node].reads, built);
}

Value Stretch::Substitute(NodeId id, uint32_t variable, Built& built) {
  if ((idiom_.terms[id].reads & variable) == 0) return Vector(id);
  if (const auto found = built.find(id); found != built.end()) return found->second;
  Values inputs;
  for (const NodeId input : idiom_.terms[id].inputs) {
    inputs.push_back(Substitute(input, variable, built));
  }
  return built.emplace(id, MapOf(id, inputs)).first->second;
}

// Its value after each iteration.
Value Stretch::Running(const Idiom::Variable& variable) {
  const auto any_so_far = [](Value flags) {
    return Cast(Scan(ir::ReduceOp::kSum, Cast(flags, ir::DType::kInt64), 0), ir::DType::kBool);
  };
  switch (variable.change) {
    case Idiom::Change::kAssign:
      return Vector(variable.next);
    case Idiom::Change::kLeast:
      return ~any_so_far(~Contributions(variable));
    case Idiom::Change::kGreatest:
      return any_so_far(Contributions(variable));
    default:
      return Spread(Initial(variable.node)) + Scan(ir::ReduceOp::kSum, Contributions(variable), 0);
  }
}

Value Stretch::Final(const Idiom::Variable& variable) {
  const auto [node, next, change] = variable;
  const ir::TensorType& type = loop_.graph[node].type;
  const auto fold = [&](ir::ReduceOp reduction) {
    return Reshape(Reduce(reduction, Contributions(variable), {0}), type.shape);
  };
  switch (change) {
    case Idiom::Change::kCount:
      return IntegerConstant(draft_.graph(), counters_.At(length_)[node], type);
    case Idiom::Change::kSum:
      return Initial(node) + fold(ir::ReduceOp::kSum);
    case Idiom::Change::kLeast:
      return fold(ir::ReduceOp::kMin);
    case Idiom::Change::kGreatest:
      return fold(ir::ReduceOp::kMax);
    case Idiom::Change::kStore:
      return Store(variable);
    case Idiom::Change::kAssign:
      break;
  }
  if (idiom_.IsKnown(next)) {
    return IntegerConstant(draft_.graph(), counters_.At(length_ - 1)[next], type);
  }
  const bool is_fixed = idiom_.terms[next].role == Idiom::Role::kFixed;
  const Value last = is_fixed ? Initial(next) : SliceAxis(Vector(next), 0, length_ - 1, 1);
  return Copy(Reshape(last, type.shape));
}

Value Stretch::Store(const Idiom::Variable& variable) {
  const auto& inputs = idiom_.terms[variable.next].inputs;
  const Value array = Initial(variable.node);
  const Region region = RegionAlong(InOrder(counters_.LineOf(inputs[2])), length_);
  return Reshape(Update(Flatten(array), Vector(inputs[1]), region), array.shape());
}

}  // namespace tensord::graph
