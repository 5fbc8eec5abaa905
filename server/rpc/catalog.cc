#include "server/rpc/catalog.h"

#include <google/protobuf/util/json_util.h>

#include "kernels/ir/check.h"
#include "server/ops/registry.h"
#include "server/rpc/encode.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {
namespace {

// These are converted by position.
static_assert(static_cast<int>(ops::ShapeRule::kBytesSum) == v1::ShapeRule_MAX);
static_assert(static_cast<int>(ops::AttributeType::kText) + 1 == v1::AttributeKind_MAX);

v1::OperandKind KindOf(ops::OperandType type) {
  if (IsPromoted(type)) return v1::OPERAND_KIND_PROMOTED;
  if (type == ops::OperandType::kAssigned) return v1::OPERAND_KIND_ASSIGNED;
  if (type == ops::OperandType::kMask) return v1::OPERAND_KIND_MASK;
  if (type == ops::OperandType::kItems) return v1::OPERAND_KIND_ITEMS;
  if (type == ops::OperandType::kOwn) return v1::OPERAND_KIND_OWN;
  return type == ops::OperandType::kIndex ? v1::OPERAND_KIND_INDEX : v1::OPERAND_KIND_POSITION;
}

void EncodeDefault(const ops::Attribute& attribute, v1::Attribute& out) {
  if (const auto* dtype = std::get_if<ir::DType>(&attribute)) return out.set_dtype(Encode(*dtype));
  if (const auto* choice = std::get_if<std::string>(&attribute)) return out.set_choice(*choice);
  const auto& literal = std::get<graph::Literal>(attribute);
  if (const auto* flag = std::get_if<bool>(&literal)) return out.set_bool_value(*flag);
  if (const auto* number = std::get_if<int64_t>(&literal)) return out.set_int_value(*number);
  out.set_float_value(std::get<double>(literal));
}

void Describe(const ops::RegisteredOp& op, v1::OpInfo& out) {
  out.set_name(op.signature.name);
  out.set_family(std::string(op.family));
  out.set_signature(std::string(op.op.signature));
  out.set_doc(std::string(op.op.doc));
  out.set_result_count(op.op.result_count);
  out.set_update(op.signature.is_update() || op.signature.runs_programs());
  out.set_shape_rule(static_cast<v1::ShapeRule>(op.op.shape_rule));
  out.mutable_gives()->Assign(op.signature.gives.begin(), op.signature.gives.end());
  out.set_step_code(op.op.step_code);
  for (const ops::OperandSpec& spec : op.signature.operands) {
    v1::OperandInfo& operand = *out.add_operands();
    operand.set_name(spec.name);
    operand.set_kind(KindOf(spec.type));
    operand.set_variadic(spec.variadic);
    operand.set_optional(spec.optional);
    operand.mutable_takes()->Assign(spec.takes.begin(), spec.takes.end());
  }
  for (const ops::AttributeSpec& spec : op.signature.attributes) {
    v1::AttributeInfo& attribute = *out.add_attributes();
    attribute.set_name(spec.name);
    attribute.set_kind(static_cast<v1::AttributeKind>(static_cast<int>(spec.type) + 1));
    attribute.set_required(spec.required);
    attribute.mutable_choices()->Assign(spec.choices.begin(), spec.choices.end());
    if (spec.fallback) EncodeDefault(*spec.fallback, *attribute.mutable_default_value());
  }
  for (const ir::DTypeInfo& promoted : ir::kDTypes) {
    if (const auto result = op.ResultDType(promoted.dtype)) {
      v1::DtypeRule& rule = *out.add_dtype_rules();
      rule.set_promoted(Encode(promoted.dtype));
      rule.set_result(Encode(*result));
    }
  }
}

void DescribePromotion(v1::ListOpsResponse& out) {
  for (const ir::DTypeInfo& left : ir::kDTypes) {
    for (const ir::DTypeInfo& right : ir::kDTypes) {
      v1::Promotion& promotion = *out.add_promotions();
      promotion.set_left(Encode(left.dtype));
      promotion.set_right(Encode(right.dtype));
      promotion.set_result(Encode(graph::Promote(left.dtype, right.dtype)));
    }
    v1::LiteralPromotion& literal = *out.add_literal_promotions();
    literal.set_dtype(Encode(left.dtype));
    literal.set_with_int(Encode(graph::Promote(left.dtype, graph::Literal(int64_t{0}))));
    literal.set_with_float(Encode(graph::Promote(left.dtype, graph::Literal(0.0))));
    literal.set_with_complex(Encode(graph::Promote(left.dtype, std::complex<double>())));
  }
}

}  // namespace

const v1::ListOpsResponse& Catalog() {
  static const auto* const kCatalog = [] {
    auto* catalog = new v1::ListOpsResponse;
    for (const ops::RegisteredOp& op : ops::AllOps()) Describe(op, *catalog->add_ops());
    DescribePromotion(*catalog);
    return catalog;
  }();
  return *kCatalog;
}

std::string CatalogAsJson() {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  std::string json;
  TENSORD_CHECK(google::protobuf::util::MessageToJsonString(Catalog(), &json, options).ok());
  return json;
}

}  // namespace tensord::rpc
