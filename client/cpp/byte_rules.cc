#include "client/cpp/byte_rules.h"

#include <vector>

#include "client/cpp/wire.h"

namespace tensord::client {

std::optional<TensorType> ByteOpType(const v1::OpInfo& info, const OpCall& call) {
  std::vector<OperandType> amounts;
  for (int i = 0; i < info.operands_size(); ++i) {
    const v1::OperandInfo& spec = info.operands(i);
    const DType dtype = TypeOf(call.operands[i]).dtype;
    const bool is_buffer = spec.kind() != v1::OPERAND_KIND_INDEX && spec.name() != "value";
    if (is_buffer ? dtype != DType::kUInt8 : IsComplex(dtype)) return std::nullopt;
    if (!is_buffer) amounts.push_back(call.operands[i]);
  }
  const auto* term = std::get_if<DType>(call.Find("dtype"));
  if (term != nullptr && !IsInteger(*term) && !IsFloating(*term)) return std::nullopt;
  Shape shape = *ResultShape(v1::SHAPE_RULE_BROADCAST, {amounts, call.attributes, call.defaults});
  if (info.update()) return TypeOf(call.operands[0]);
  DType dtype = term != nullptr ? *term : FromWire(info.dtype_rules(0).result());
  if (info.shape_rule() == v1::SHAPE_RULE_BYTES_SUM && IsInteger(dtype)) {
    dtype = dtype >= DType::kUInt8 ? DType::kUInt64 : DType::kInt64;
  }
  return TensorType{dtype, std::move(shape)};
}

}  // namespace tensord::client
