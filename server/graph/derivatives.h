// The derivatives of elementwise ops. At a kink, operands that tie share the gradient equally, and
// a magnitude of 0 has the gradient 0.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "server/graph/graph.h"

namespace tensord::graph {

// For one input of the map y, given the gradient g for y. None where y is a step function.
std::optional<Value> MapGradient(Value y, Value g, size_t input);

// Map, or what stands in for it on complex numbers.
using Evaluate = Value (*)(ir::ScalarOp op, std::initializer_list<Value> operands);

// g times the derivative of y = op(operands) by one of them, for a power or a transcendental
// function of one number. All have one type.
Value TimesDerivative(Value g, Value y, ir::ScalarOp op, std::span<const Value> operands,
                      size_t input, Evaluate evaluate);

// The root of a sum of squares. Unlike that of Sqrt, its gradient at 0 is 0.
Value RootOfSquares(Value sum);

}  // namespace tensord::graph
