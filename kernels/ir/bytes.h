// The reductions of kernels/bytes/job.h, in the terms of the IR.
#pragma once

#include "kernels/bytes/job.h"
#include "kernels/ir/dtype.h"
#include "kernels/ir/scalar.h"

namespace tensord::ir {

constexpr ReduceOp ReductionOf(kernels::bytes::Form form) {
  if (form == kernels::bytes::Form::kSum) return ReduceOp::kSum;
  return form == kernels::bytes::Form::kMin ? ReduceOp::kMin : ReduceOp::kMax;
}

// That of the kernel's output.
constexpr DType ReducedDType(ReduceOp op, DType term) {
  if (IsHalf(term)) return DType::kFloat32;
  if (op != ReduceOp::kSum || IsFloating(term)) return term;
  return IsSigned(term) ? DType::kInt64 : DType::kUInt64;
}

}  // namespace tensord::ir
