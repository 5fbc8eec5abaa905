// The protocol's ShapeRule, as registry.proto describes it.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "tensord/types.h"
#include "tensord/v1/registry.pb.h"

namespace tensord::client {

// What the rules see of an operand: a tensor's type, or a literal.
using OperandType = std::variant<const TensorType*, Scalar>;

// A literal is a bool, an int64, a float32 or a complex64 with no axes; from 2^63 up, a uint64.
const TensorType& TypeOf(const OperandType& operand);

// A use of an op whose operands and attributes are of the right number and kinds.
struct OpCall {
  std::span<const OperandType> operands;
  const Attributes& attributes;
  const Attributes& defaults;

  // Null for an optional attribute that was left out.
  const Attribute* Find(std::string_view name) const;
  // For one that the op's rule needs.
  const Attribute& Require(std::string_view name) const;
  const Scalar& Number(std::string_view name) const { return std::get<Scalar>(Require(name)); }
  int64_t Int(std::string_view name) const { return Number(name).As<int64_t>(); }
  Shape Ints(std::string_view name) const;
};

inline bool MayEqual(int64_t left, int64_t right) {
  return left == right || left == kUnknownSide || right == kUnknownSide;
}

// Nothing for a rule that is unspecified or unknown, or for a mistake that is left to the daemon.
// Otherwise throws if the call does not fit, whatever its unknown sides turn out to be.
std::optional<Shape> ResultShape(v1::ShapeRule rule, const OpCall& call);

}  // namespace tensord::client
