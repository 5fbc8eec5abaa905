// Everything that a family's file writes its formulas with.
#pragma once

#include "server/graph/compute.h"
#include "server/graph/error.h"
#include "server/graph/views.h"
#include "server/ops/call.h"
#include "server/ops/op.h"

namespace tensord::ops {

using graph::ErrorKind;
using graph::Literal;
using graph::Map;
using graph::Reject;
using graph::Value;
using graph::Values;
using ir::DType;
using ir::ReduceOp;
using ir::ScalarOp;
using ir::Shape;
using ir::ToString;

// What NumPy divides and averages in.
constexpr DType QuotientDType(DType dtype) { return IsFloating(dtype) ? dtype : DType::kFloat64; }

}  // namespace tensord::ops
