// What the declarations of the elementwise ops share.
#pragma once

#include <span>
#include <utility>

#include "server/ops/elementwise/real_math.h"
#include "server/ops/formula.h"

namespace tensord::ops {

// The parts of ElementwiseOps: one file each.
std::span<const Op> ArithmeticOps();
std::span<const Op> ComparisonOps();
std::span<const Op> BitOps();
std::span<const Op> TranscendentalOps();
std::span<const Op> ConversionOps();

constexpr Op Elementwise(std::string_view signature, std::string_view doc, Values (*lower)(Call&)) {
  return {signature, doc, ShapeRule::kBroadcast, lower};
}

// Integers become the narrowest float that holds them, as in NumPy.
inline DType InexactDType(const Call& call) {
  return IsInexact(call.dtype()) ? call.dtype() : graph::Promote(call.dtype(), DType::kFloat16);
}

// x1 and x2, broadcast before anything is computed from either, which would end a kernel.
inline std::pair<Value, Value> Operands(const Call& call, DType dtype) {
  const Value x1 = call.Input("x1", dtype);
  const Value x2 = call.Input("x2", dtype);
  const Shape shape = graph::BroadcastShapes(x1.shape(), x2.shape());
  return {Broadcast(x1, shape), Broadcast(x2, shape)};
}

template <Value (*kFormula)(Value)>
Values Apply(Call& call) {
  return {kFormula(call.Input("x"))};
}

template <ScalarOp kOp>
Values Unary(Call& call) {
  return {Map(kOp, {call.Input("x")})};
}

template <ScalarOp kOp, ScalarOp kOnBools = kOp>
Values Binary(Call& call) {
  ScalarOp op = kOp;
  if (call.dtype() == DType::kBool) op = kOnBools;
  return {Map(op, {call.Input("x1"), call.Input("x2")})};
}

}  // namespace tensord::ops
