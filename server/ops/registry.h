#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/ops/call.h"
#include "server/ops/op.h"
#include "server/ops/signature.h"

namespace tensord::ops {

struct RegisteredOp {
  Op op;
  std::string_view family;
  Signature signature;

  // Adds the op's primitives to the graph. On an error, it adds none.
  absl::StatusOr<graph::Values> Lower(graph::Graph& graph, std::span<const Operand> operands,
                                      const Attributes& attributes) const;

  // The first result's dtype when the operands promote to `dtype`, or none if the op refuses that.
  // Found by running the formula, so it cannot disagree with it.
  std::optional<ir::DType> ResultDType(ir::DType dtype) const;
};

std::span<const RegisteredOp> AllOps();
absl::StatusOr<const RegisteredOp*> FindOp(std::string_view name);

}  // namespace tensord::ops
