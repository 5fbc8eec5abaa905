// Reverse-mode differentiation, as a transform that adds primitives to the graph. The gradient for
// a complex number has those for its two parts as its parts.
#pragma once

#include "absl/functional/function_ref.h"
#include "server/graph/graph.h"

namespace tensord::graph {

// What a GradientRule is given. It returns the gradients for the first so many operands; each may
// have any inexact dtype, and a shape to which its operand broadcasts.
struct Pullback {
  Value result;
  Values operands;
  // For the result, and of its type.
  Value gradient;
  const ir::Dims& parameters;
};

// These two return their first argument as it is, unless a gradient is being taken.
// `result`, whose gradient goes to `operands` by the rule, rather than by how it was computed.
Value WithGradient(Value result, const Values& operands, GradientRule rule,
                   const ir::Dims& parameters = {});
Value StopGradient(Value x);

// The values of `function`, whose first is a real scalar, and then the gradient of that for each of
// the inexact `arguments`. Rejects a primitive on the way that has no gradient.
Values ValueAndGradients(Graph& graph, const Values& arguments,
                         absl::FunctionRef<Values(const Values&)> function);

// x, as a node of its own, whose gradient can be told apart from that of other uses of x.
Value Distinct(Value x);

}  // namespace tensord::graph
