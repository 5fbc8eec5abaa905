#include "server/ops/call.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

#include "kernels/ir/check.h"
#include "server/graph/compute.h"
#include "server/graph/error.h"

namespace tensord::ops {
namespace {

using graph::ErrorKind;
using graph::Literal;
using graph::Reject;
using graph::Value;

bool IsInt(const Literal& literal) { return IsInteger(graph::DefaultDType(literal)); }

int64_t ToInt(const Literal& literal) {
  return static_cast<int64_t>(graph::Encode(literal, ir::DType::kInt64));
}

bool Accepts(AttributeType type, const Attribute& attribute) {
  if (std::holds_alternative<ir::DType>(attribute)) return type == AttributeType::kDType;
  if (std::holds_alternative<ir::Dims>(attribute)) return type == AttributeType::kInts;
  if (std::holds_alternative<std::string>(attribute)) {
    return type == AttributeType::kChoice || type == AttributeType::kText;
  }
  if (std::holds_alternative<NamedProgram>(attribute)) return type == AttributeType::kProgram;
  const auto& literal = std::get<Literal>(attribute);
  if (type == AttributeType::kScalar || graph::IsComplex(literal))
    return type == AttributeType::kScalar;
  if (IsInt(literal)) return type != AttributeType::kBool && type < AttributeType::kDType;
  return type == (graph::IsFloat(literal) ? AttributeType::kFloat : AttributeType::kBool);
}

std::string Describe(const Attribute& attribute) {
  if (const auto* literal = std::get_if<Literal>(&attribute)) return graph::ToString(*literal);
  if (const auto* dtype = std::get_if<ir::DType>(&attribute)) return std::string(Name(*dtype));
  if (const auto* text = std::get_if<std::string>(&attribute)) return graph::Quote(*text);
  return std::holds_alternative<NamedProgram>(attribute) ? "a program" : "a list";
}

std::string Describe(const Operand& operand) {
  const auto* value = std::get_if<Value>(&operand);
  return value != nullptr ? ir::ToString(value->type())
                          : graph::ToString(std::get<Literal>(operand));
}

}  // namespace

int CheckAxis(int64_t axis, Value x, int added) {
  const int rank = x.rank() + added;
  if (axis < -rank || axis >= rank) {
    Reject(ErrorKind::kAxis, "axis {} is out of range for {}, which {} {}", axis,
           ir::ToString(x.type()), added == 0 ? "has" : "will have", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

ir::DType DTypeOf(const Operand& operand) {
  const auto* value = std::get_if<Value>(&operand);
  return value != nullptr ? value->dtype() : graph::DefaultDType(std::get<Literal>(operand));
}

Call::Call(graph::Graph& graph, const Signature& signature, std::span<const Operand> operands,
           const Attributes& attributes, const Surroundings& surroundings)
    : graph_(graph),
      signature_(signature),
      operands_(operands),
      attributes_(attributes),
      surroundings_(surroundings) {
  CheckOperandCount();
  CheckAttributes();
  Promote();
  for (size_t i = 0; i < operands_.size(); ++i) CheckOperand(i);
}

void Call::CheckOperandCount() const {
  const auto& specs = signature_.operands;
  const bool variadic = !specs.empty() && specs.back().variadic;
  const bool optional = !specs.empty() && specs.back().optional;
  // An op needs something to work on.
  const size_t least = specs.size() - (optional || (variadic && specs.size() > 1) ? 1 : 0);
  if (operands_.size() < least || (!variadic && operands_.size() > specs.size())) {
    Reject(ErrorKind::kType, "takes {}{}{} operands, but got {}", variadic ? "at least " : "",
           least, optional ? fmt::format(" or {}", specs.size()) : "", operands_.size());
  }
}

void Call::CheckAttributes() const {
  for (const auto& [name, attribute] : attributes_) {
    const auto spec = std::ranges::find(signature_.attributes, name, &AttributeSpec::name);
    if (spec == signature_.attributes.end()) {
      std::string known;
      for (const AttributeSpec& other : signature_.attributes) known += " " + other.name;
      Reject(ErrorKind::kType, "has no attribute {}; it takes{}", graph::Quote(name),
             known.empty() ? " none" : known);
    }
    const auto* text = std::get_if<std::string>(&attribute);
    if (spec->type == AttributeType::kChoice &&
        (text == nullptr || std::ranges::count(spec->choices, *text) == 0)) {
      Reject(ErrorKind::kValue, "{} must be one of {}, but got {}", name,
             fmt::join(spec->choices, ", "), Describe(attribute));
    }
    if (!Accepts(spec->type, attribute)) {
      Reject(ErrorKind::kType, "attribute {} must be of type {}, but got {}", name,
             Name(spec->type), Describe(attribute));
    }
  }
  for (const AttributeSpec& spec : signature_.attributes) {
    if (spec.required && !Has(spec.name)) {
      Reject(ErrorKind::kType, "needs the attribute {}, of type {}", spec.name, Name(spec.type));
    }
  }
}

void Call::Promote() {
  // Floats go first, as in NumPy: int8 and uint8 each fit in float16, though int16 does not.
  bool any_tensor = false;
  for (const bool floating : {true, false}) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      const auto* value = std::get_if<Value>(&operands_[i]);
      if (value == nullptr || !IsPromoted(Spec(i).type)) continue;
      if (IsInexact(value->dtype()) == floating) dtype_ = graph::Promote(dtype_, value->dtype());
      any_tensor = true;
    }
  }
  for (size_t i = 0; i < operands_.size(); ++i) {
    const auto* literal = std::get_if<Literal>(&operands_[i]);
    if (literal == nullptr || !IsPromoted(Spec(i).type)) continue;
    const ir::DType own = graph::DefaultDType(*literal);
    dtype_ = !any_tensor && IsInexact(own) && !IsInexact(dtype_) ? own
                                                                 : graph::Promote(dtype_, *literal);
  }
}

void Call::CheckOperand(size_t position) const {
  const Operand& operand = operands_[position];
  const OperandSpec& spec = Spec(position);
  const auto require = [&](bool met, std::string_view what) {
    if (met) return;
    const bool promoted = IsPromoted(spec.type) && dtype_ != DTypeOf(operand);
    Reject(ErrorKind::kType, "{} must be {}, but got {}{}", spec.name, what, Describe(operand),
           promoted ? fmt::format(", promoted to {}", Name(dtype_)) : "");
  };
  switch (spec.type) {
    case OperandType::kAny:
    case OperandType::kAssigned:
    case OperandType::kOwn:
    case OperandType::kItems:
      return;
    case OperandType::kNumeric:
      return require(dtype_ != ir::DType::kBool, "integer, floating or complex");
    case OperandType::kOrdered:
      return require(!ir::IsComplex(dtype_), "bool, integer or floating");
    case OperandType::kReal:
      return require(IsInteger(dtype_) || IsFloating(dtype_), "integer or floating");
    case OperandType::kInexact:
      return require(IsInexact(dtype_), "floating or complex");
    case OperandType::kInteger:
      return require(IsInteger(dtype_), "integer");
    case OperandType::kFloating:
      return require(IsFloating(dtype_), "floating");
    case OperandType::kBits:
      return require(!IsInexact(dtype_), "integer or bool");
    case OperandType::kMask:
      return require(DTypeOf(operand) == ir::DType::kBool, "bool");
    case OperandType::kIndex:
      return require(IsInteger(DTypeOf(operand)), "integer");
    case OperandType::kPosition:
      return require(std::holds_alternative<Literal>(operand) && IsInteger(DTypeOf(operand)),
                     "integer literals");
  }
}

size_t Call::Find(std::string_view name) const {
  const auto spec = std::ranges::find(signature_.operands, name, &OperandSpec::name);
  TENSORD_CHECK(spec != signature_.operands.end());
  return spec - signature_.operands.begin();
}

const OperandSpec& Call::Spec(size_t position) const {
  return signature_.operands[std::min(position, signature_.operands.size() - 1)];
}

Value Call::As(size_t position, ir::DType dtype) const {
  if (const auto* value = std::get_if<Value>(&operands_[position])) return Cast(*value, dtype);
  return graph::Constant(graph_, std::get<Literal>(operands_[position]), dtype);
}

Value Call::At(size_t position) const {
  const OperandType type = Spec(position).type;
  const bool joins = IsPromoted(type) || type == OperandType::kAssigned;
  return As(position, joins ? dtype_ : DTypeOf(operands_[position]));
}

Value Call::Input(std::string_view name) const { return At(Find(name)); }

Value Call::Input(std::string_view name, ir::DType dtype) const { return As(Find(name), dtype); }

graph::Values Call::Inputs(std::string_view name) const {
  graph::Values values;
  for (size_t i = Find(name); i < operands_.size() && Spec(i).name == name; ++i) {
    values.push_back(At(i));
  }
  return values;
}

ir::Dims Call::Positions(std::string_view name) const {
  ir::Dims positions;
  for (const Operand& operand : operands_.subspan(Find(name))) {
    positions.push_back(ToInt(std::get<Literal>(operand)));
  }
  return positions;
}

const Attribute* Call::Lookup(std::string_view name) const {
  for (const auto& [given, attribute] : attributes_) {
    if (given == name) return &attribute;
  }
  const auto spec = std::ranges::find(signature_.attributes, name, &AttributeSpec::name);
  TENSORD_CHECK(spec != signature_.attributes.end());
  return spec->fallback ? &*spec->fallback : nullptr;
}

const Literal& Call::Scalar(std::string_view name) const {
  return std::get<Literal>(*Lookup(name));
}

int64_t Call::Int(std::string_view name) const { return ToInt(Scalar(name)); }

ir::Dims Call::Ints(std::string_view name) const {
  ir::Dims list = List(name);
  if (list.size() > ir::kMaxRank) {
    Reject(ErrorKind::kValue, "{} has {} entries; the limit on rank is {}", name, list.size(),
           ir::kMaxRank);
  }
  return list;
}

ir::Dims Call::List(std::string_view name) const {
  const auto* list = std::get_if<ir::Dims>(Lookup(name));
  return list != nullptr ? *list : ir::Dims{Int(name)};
}

Value Call::Key(const ir::Shape& shape) const {
  if (Has("seed")) return graph::Constant(graph_, Scalar("seed"), ir::DType::kUInt64);
  if (surroundings_.key) {
    // Philox is made for keys that are merely different.
    const Value key = Broadcast(Transfer(*surroundings_.key), shape);
    return key + Like(key, surroundings_.position);
  }
  thread_local std::mt19937_64 seeds(std::random_device{}());
  return graph::Constant(graph_, uint64_t{seeds()}, ir::DType::kUInt64);
}

int Call::Axis(std::string_view name, Value x, int added) const {
  return CheckAxis(Int(name), x, added);
}

ir::Dims Call::Axes(std::string_view name, Value x, int added) const {
  ir::Dims axes;
  if (!Has(name)) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }
  for (const int64_t given : Ints(name)) {
    const int axis = CheckAxis(given, x, added);
    if (std::ranges::count(axes, axis) > 0) {
      Reject(ErrorKind::kValue, "{} {} names axis {} twice", name, ir::ToString(Ints(name)), axis);
    }
    axes.push_back(axis);
  }
  return axes;
}

int64_t Call::Measure(Value size, std::initializer_list<Value*> carried) const {
  const Measurement* measurement = surroundings_.measurement;
  if (measurement == nullptr) {
    Barrier barrier = {{size}};
    for (const Value* value : carried) barrier.values.push_back(*value);
    throw std::move(barrier);
  }
  for (size_t i = 0; i < measurement->carried.size(); ++i)
    *carried.begin()[i] = measurement->carried[i];
  return measurement->size;
}

}  // namespace tensord::ops
