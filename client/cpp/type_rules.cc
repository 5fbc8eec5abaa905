#include "client/cpp/type_rules.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "client/cpp/byte_rules.h"
#include "client/cpp/logic/rules.h"
#include "client/cpp/reject.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

const v1::OperandInfo& SpecOf(const v1::OpInfo& info, size_t position) {
  return info.operands(std::min(static_cast<int>(position), info.operands_size() - 1));
}

bool IsPromoted(const v1::OperandInfo& spec) { return spec.kind() == v1::OPERAND_KIND_PROMOTED; }

bool IsInexact(DType dtype) { return IsFloating(dtype) || IsComplex(dtype); }

DType OwnDType(const Scalar& scalar) { return TypeOf(OperandType(scalar)).dtype; }

std::string Describe(const OperandType& operand) {
  const auto* literal = std::get_if<Scalar>(&operand);
  return literal != nullptr ? ToString(*literal) : ToString(TypeOf(operand));
}

void CheckOperandCount(const v1::OpInfo& info, size_t count) {
  const size_t named = info.operands_size();
  const bool variadic = named > 0 && SpecOf(info, named).variadic();
  const bool optional = named > 0 && SpecOf(info, named).optional();
  // A list may be empty unless it is all that the op has to work on.
  const size_t least = named - (optional || (variadic && named > 1) ? 1 : 0);
  if (count < least || (!variadic && count > named)) {
    Reject(ErrorKind::kType, "takes {}{}{} operands, but got {}", variadic ? "at least " : "",
           least, optional ? fmt::format(" or {}", named) : "", count);
  }
}

void CheckOperandKinds(const v1::OpInfo& info, std::span<const OperandType> operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const v1::OperandInfo& spec = SpecOf(info, i);
    const DType dtype = TypeOf(operands[i]).dtype;
    const auto require = [&](v1::OperandKind kind, bool met, std::string_view what) {
      if (spec.kind() != kind || met) return;
      Reject(ErrorKind::kType, "{} must be {}, but got {}", spec.name(), what,
             Describe(operands[i]));
    };
    require(v1::OPERAND_KIND_MASK, dtype == DType::kBool, "bool");
    require(v1::OPERAND_KIND_INDEX, IsInteger(dtype), "integer");
    require(v1::OPERAND_KIND_POSITION,
            IsInteger(dtype) && std::holds_alternative<Scalar>(operands[i]), "integer literals");
    const bool is_rows = dtype == DType::kInt32 && TypeOf(operands[i]).shape.size() == 2;
    require(v1::OPERAND_KIND_ITEMS,
            std::holds_alternative<Scalar>(operands[i]) ? !IsFloating(dtype) : is_rows,
            "a batch of items, an integer, or a complex number for a vec");
  }
}

// What the attribute should have been, if it is not that.
std::optional<std::string_view> Mismatch(v1::AttributeKind kind, const Attribute& attribute) {
  const auto* scalar = std::get_if<Scalar>(&attribute);
  const bool boolean = scalar != nullptr && std::holds_alternative<bool>(scalar->value());
  const bool integer = scalar != nullptr && IsInteger(OwnDType(*scalar));
  const bool floating = scalar != nullptr && IsFloating(OwnDType(*scalar));
  const auto unless = [](bool met, std::string_view what) {
    return met ? std::nullopt : std::optional(what);
  };
  switch (kind) {
    case v1::ATTRIBUTE_KIND_BOOL:
      return unless(boolean, "a bool");
    case v1::ATTRIBUTE_KIND_INT:
      return unless(integer, "an integer");
    case v1::ATTRIBUTE_KIND_FLOAT:
      return unless(integer || floating, "a real number");
    case v1::ATTRIBUTE_KIND_SCALAR:
      return unless(scalar != nullptr, "a number or a bool");
    case v1::ATTRIBUTE_KIND_INTS:
      return unless(integer || std::holds_alternative<Shape>(attribute), "a list of integers");
    case v1::ATTRIBUTE_KIND_DTYPE:
      return unless(std::holds_alternative<DType>(attribute), "a dtype");
    case v1::ATTRIBUTE_KIND_TEXT:
      return unless(std::holds_alternative<std::string>(attribute), "text");
    default:
      return std::nullopt;
  }
}

void CheckChoice(const v1::AttributeInfo& spec, const Attribute& attribute) {
  const auto* choice = std::get_if<std::string>(&attribute);
  if (choice != nullptr && std::ranges::count(spec.choices(), *choice) > 0) return;
  Reject(ErrorKind::kValue, "{} must be one of the strings {}{}", spec.name(),
         fmt::join(spec.choices(), ", "),
         choice != nullptr ? fmt::format(", but got {:?}", *choice) : "");
}

void CheckAttributes(const v1::OpInfo& info, const Attributes& attributes) {
  const auto& specs = info.attributes();
  for (const auto& given : attributes) {
    const auto spec = std::find_if(specs.begin(), specs.end(), [&](const v1::AttributeInfo& each) {
      return each.name() == given.first;
    });
    if (spec == specs.end()) {
      Reject(ErrorKind::kType, "has no attribute {:?}; its signature is {}", given.first,
             info.signature());
    }
    if (spec->kind() == v1::ATTRIBUTE_KIND_CHOICE) CheckChoice(*spec, given.second);
    if (const auto wanted = Mismatch(spec->kind(), given.second)) {
      Reject(ErrorKind::kType, "attribute {} must be {}", given.first, *wanted);
    }
  }
  for (const v1::AttributeInfo& spec : specs) {
    if (spec.required() && !attributes.contains(spec.name())) {
      Reject(ErrorKind::kType, "needs the attribute {}; its signature is {}", spec.name(),
             info.signature());
    }
  }
}

// Throws for too many axes or elements, whatever an unknown side turns out to be.
void CheckLimits(const TensorType& type) {
  if (!type.has_unknown_side()) return static_cast<void>(type.size());
  TensorType least = type;
  std::ranges::replace(least.shape, kUnknownSide, 1);
  least.size();
}

}  // namespace

TypeRules::TypeRules(const v1::ListOpsResponse& registry) {
  for (const v1::OpInfo& info : registry.ops()) {
    Op& op = ops_[info.name()];
    op.info = info;
    for (const v1::AttributeInfo& spec : info.attributes()) {
      if (spec.has_default_value())
        op.defaults.emplace(spec.name(), FromWire(spec.default_value()));
      if (spec.name() == "seed") op.takes_seed = true;
      if (spec.kind() == v1::ATTRIBUTE_KIND_PROGRAM) op.runs_program = true;
    }
    for (const v1::DtypeRule& rule : info.dtype_rules()) {
      op.result_dtypes[FromWire(rule.promoted())] = FromWire(rule.result());
    }
  }
  for (const v1::Promotion& rule : registry.promotions()) {
    promotions_[{FromWire(rule.left()), FromWire(rule.right())}] = FromWire(rule.result());
  }
  for (const v1::LiteralPromotion& rule : registry.literal_promotions()) {
    with_int_[FromWire(rule.dtype())] = FromWire(rule.with_int());
    with_float_[FromWire(rule.dtype())] = FromWire(rule.with_float());
    with_complex_[FromWire(rule.dtype())] = FromWire(rule.with_complex());
  }
}

const v1::OpInfo* TypeRules::Find(std::string_view name) const {
  const auto found = ops_.find(name);
  return found != ops_.end() ? &found->second.info : nullptr;
}

DType TypeRules::Promote(const v1::OpInfo& info, std::span<const OperandType> operands) const {
  std::optional<DType> tensors;
  for (const bool inexact : {true, false}) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (std::holds_alternative<Scalar>(operands[i]) || !IsPromoted(SpecOf(info, i))) continue;
      const DType dtype = TypeOf(operands[i]).dtype;
      if (IsInexact(dtype) != inexact) continue;
      tensors = tensors ? promotions_.at({*tensors, dtype}) : dtype;
    }
  }
  DType promoted = tensors.value_or(DType::kBool);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!std::holds_alternative<Scalar>(operands[i]) || !IsPromoted(SpecOf(info, i))) continue;
    const DType own = TypeOf(operands[i]).dtype;
    if (!tensors && IsInexact(own) && !IsInexact(promoted)) promoted = own;
    if (IsInteger(own)) promoted = with_int_.at(promoted);
    if (IsFloating(own)) promoted = with_float_.at(promoted);
    if (IsComplex(own)) promoted = with_complex_.at(promoted);
  }
  return promoted;
}

std::optional<DType> TypeRules::ResultDType(const Op& op, const OpCall& call) const {
  const auto* given = std::get_if<DType>(call.Find("dtype"));
  DType promoted = Promote(op.info, call.operands);
  const auto* fill = std::get_if<Scalar>(call.Find("fill_value"));
  if (call.operands.empty() && fill != nullptr) promoted = OwnDType(*fill);

  // Whether an op may drop an imaginary part is its own affair: `zeros_like` does, `astype` not.
  const auto is_complex = [](const OperandType& each) { return IsComplex(TypeOf(each).dtype); };
  const bool any_complex = IsComplex(promoted) || std::ranges::any_of(call.operands, is_complex);
  if (any_complex && !IsComplex(given != nullptr ? *given : promoted)) return std::nullopt;

  if (call.operands.empty() && given != nullptr) promoted = *given;
  const auto rule = op.result_dtypes.find(promoted);
  if (rule == op.result_dtypes.end()) {
    std::vector<std::string_view> taken;
    taken.reserve(op.result_dtypes.size());
    for (const auto& each : op.result_dtypes) taken.push_back(Name(each.first));
    Reject(ErrorKind::kType, "cannot work in {}; it takes {}", Name(promoted),
           fmt::join(taken, ", "));
  }
  return given != nullptr && !call.operands.empty() ? *given : rule->second;
}

std::optional<std::vector<TensorType>> TypeRules::Apply(std::string_view name,
                                                        std::span<const OperandType> operands,
                                                        const Attributes& attributes) const {
  const auto found = ops_.find(name);
  if (found == ops_.end()) {
    Reject(ErrorKind::kOther, "the daemon has no op {:?}; `tensorctl ops` lists them", name);
  }
  const Op& op = found->second;
  const v1::ShapeRule rule = op.info.shape_rule();
  try {
    if (op.runs_program) {
      Reject(ErrorKind::kType, "runs a program, so use a function of program.h, or a Batch");
    }
    CheckOperandCount(op.info, operands.size());
    CheckAttributes(op.info, attributes);
    CheckOperandKinds(op.info, operands);
    if (rule == v1::SHAPE_RULE_UNSPECIFIED || !v1::ShapeRule_IsValid(rule)) return std::nullopt;
    const OpCall call = {operands, attributes, op.defaults};
    if (rule == v1::SHAPE_RULE_GATE_TABLES) return GateTableTypes(call);
    if (rule == v1::SHAPE_RULE_BYTES || rule == v1::SHAPE_RULE_BYTES_SUM) {
      const std::optional<TensorType> type = ByteOpType(op.info, call);
      return type ? std::optional(std::vector{*type}) : std::nullopt;
    }
    const std::optional<DType> dtype = ResultDType(op, call);
    if (!dtype) return std::nullopt;
    std::optional<Shape> shape = ResultShape(rule, call);
    if (!shape) return std::nullopt;
    std::vector<TensorType> results;
    results.push_back({*dtype, std::move(*shape)});
    CheckLimits(results[0]);
    if (rule == v1::SHAPE_RULE_TOP_K) results.push_back({DType::kInt64, results[0].shape});
    if (rule == v1::SHAPE_RULE_LIKE_FIRST) results.resize(op.info.result_count(), results[0]);
    if (results.size() != op.info.result_count()) return std::nullopt;
    return results;
  } catch (const Error& error) {
    throw Error(error.code(), error.kind(), fmt::format("{}: {}", name, error.what()));
  }
}

bool TypeRules::LacksSeed(std::string_view name, const Attributes& attributes) const {
  const auto found = ops_.find(name);
  return found != ops_.end() && found->second.takes_seed && !attributes.contains("seed");
}

std::optional<DType> TypeRules::InexactFallback(std::string_view name,
                                                const Attributes& attributes) const {
  const auto found = ops_.find(name);
  if (found == ops_.end() || attributes.contains("dtype")) return std::nullopt;
  const Op& op = found->second;
  if (op.info.operands_size() > 0) return std::nullopt;
  // Where it has no default, the dtype follows the scalars. `linspace` takes integers as floats.
  const auto* fallback = std::get_if<DType>(OpCall{{}, attributes, op.defaults}.Find("dtype"));
  DType dtype = name == "linspace" ? DType::kFloat32 : DType::kBool;
  if (fallback != nullptr) dtype = *fallback;
  for (const v1::AttributeInfo& spec : op.info.attributes()) {
    const auto given = attributes.find(spec.name());
    if (spec.kind() != v1::ATTRIBUTE_KIND_SCALAR || given == attributes.end()) continue;
    if (const auto* scalar = std::get_if<Scalar>(&given->second)) {
      dtype = std::max(dtype, OwnDType(*scalar));
    }
  }
  if (dtype != DType::kFloat32 && dtype != DType::kComplex64) return std::nullopt;
  return dtype;
}

std::optional<size_t> TypeRules::LoneInexact(std::string_view name,
                                             std::span<const OperandType> operands,
                                             const Attributes& attributes) const {
  const auto found = ops_.find(name);
  if (found == ops_.end() || attributes.contains("dtype")) return std::nullopt;
  const v1::OpInfo& info = found->second.info;
  std::optional<size_t> position;
  for (size_t i = 0; info.operands_size() > 0 && i < operands.size(); ++i) {
    if (!IsPromoted(SpecOf(info, i))) continue;
    const auto* literal = std::get_if<Scalar>(&operands[i]);
    if (literal == nullptr) return std::nullopt;
    const DType own = OwnDType(*literal);
    if (IsComplex(own) || (IsFloating(own) && !position)) position = i;
  }
  return position;
}

v1::InferRequest MakeInferRequest(std::string_view name, std::span<const OperandType> operands,
                                  const Attributes& attributes) {
  v1::InferRequest request;
  v1::Op& op = *request.mutable_op();
  op.set_name(std::string(name));
  SetAttributes(attributes, op);
  for (const OperandType& operand : operands) {
    if (const auto* literal = std::get_if<Scalar>(&operand)) {
      SetLiteral(*literal, *op.add_operands());
    } else {
      const uint64_t handle = op.operands_size() + 1;
      op.add_operands()->set_handle(handle);
      SetType(TypeOf(operand), (*request.mutable_types())[handle]);
    }
  }
  return request;
}

}  // namespace tensord::client
