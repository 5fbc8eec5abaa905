// The shape rules of the logic ops. They only recognise good calls, and give nothing for the rest:
// there are many ways to go wrong, and the daemon names each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cpp/shape_rules.h"

namespace tensord::client {

std::optional<std::vector<TensorType>> GateTableTypes(const OpCall& call);
std::optional<Shape> GateNetworkShape(const OpCall& call, const TensorType& x,
                                      const TensorType& coefficients, const TensorType& wires);
std::optional<Shape> CircuitShape(const OpCall& call, const TensorType& state);

// What is wrong with its size, or with its first bad gate or output. Each gate is three numbers.
std::optional<std::string> FindCircuitFlaw(const Shape& gates, const Shape& outputs);

}  // namespace tensord::client
