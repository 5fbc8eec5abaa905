#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/ops/call.h"
#include "server/ops/op.h"
#include "server/ops/signature.h"

namespace tensord::ops {

struct Lowered {
  graph::Values values;
  // The values are not its results, but those of a Barrier: lower it again once they are known.
  bool waits = false;
};

// A side that depends on data.
inline constexpr int64_t kUnknownSide = -1;

struct RegisteredOp {
  Op op;
  std::string_view family;
  Signature signature;

  // Adds the op's primitives to the graph. On an error, it adds none.
  absl::StatusOr<Lowered> Lower(graph::Graph& graph, std::span<const Operand> operands,
                                const Attributes& attributes,
                                const Surroundings& surroundings = {}) const;
  // The types of its results, without data. The graph is good for nothing afterwards.
  absl::StatusOr<std::vector<ir::TensorType>> Infer(graph::Graph& graph,
                                                    std::span<const Operand> operands,
                                                    const Attributes& attributes) const;

  // The first result's dtype when the operands promote to `dtype`, or none if the op refuses that.
  // Found by running the formula, so it cannot disagree with it.
  std::optional<ir::DType> ResultDType(ir::DType dtype) const;
};

std::span<const RegisteredOp> AllOps();
absl::StatusOr<const RegisteredOp*> FindOp(std::string_view name);

}  // namespace tensord::ops
