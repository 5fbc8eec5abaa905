// Everything that a family's file writes its formulas with.
#pragma once

#include "server/graph/compute.h"
#include "server/graph/error.h"
#include "server/graph/views.h"
#include "server/ops/call.h"
#include "server/ops/op.h"

namespace tensord::ops {

using graph::Constant;
using graph::ErrorKind;
using graph::Literal;
using graph::Map;
using graph::Reject;
using graph::Splice;
using graph::Value;
using graph::Values;
using graph::WithSide;
using ir::DType;
using ir::ReduceOp;
using ir::ScalarOp;
using ir::Shape;
using ir::ToString;

// What NumPy divides and averages in.
constexpr DType QuotientDType(DType dtype) { return IsInexact(dtype) ? dtype : DType::kFloat64; }

// The operand x, in the dtype that sums and products of it have.
inline Value Terms(const Call& call) {
  if (call.Has("dtype")) return call.Input("x", call.DType("dtype"));
  if (IsInexact(call.dtype())) return call.Input("x");
  return call.Input("x", IsUnsigned(call.dtype()) ? DType::kUInt64 : DType::kInt64);
}

// How many booleans are true, for Call::Measure.
inline Value CountTrue(Value mask) {
  return Reduce(ReduceOp::kSum, Cast(Flatten(mask), DType::kInt64), {0});
}

}  // namespace tensord::ops
