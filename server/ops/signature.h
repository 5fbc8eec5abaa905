#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/ir/layout.h"
#include "server/graph/literal.h"

namespace tensord::ops {

// Spelled in a signature in lower case, without the k.
enum class OperandType : uint8_t {
  // These are promoted together, and the result must be of the kind named.
  kAny,
  kNumeric,
  kFloating,
  kBits,  // Integers and booleans.

  kAssigned,  // Cast to the first operand's dtype. Marks the op as an update.
  kMask,
  kIndex,
  kPosition,  // An integer literal.
};

constexpr bool IsPromoted(OperandType type) { return type <= OperandType::kBits; }

// Spelled likewise. In the order of the protocol's enum.
enum class AttributeType : uint8_t { kBool, kInt, kFloat, kScalar, kInts, kDType };

std::string_view Name(AttributeType type);

using Attribute = std::variant<graph::Literal, ir::Dims, ir::DType>;

struct OperandSpec {
  std::string name;
  OperandType type;
  bool variadic = false;
};

struct AttributeSpec {
  std::string name;
  AttributeType type;
  bool required = true;
  // Empty if required, or if the default is "none".
  std::optional<Attribute> fallback;
};

struct Signature {
  std::string name;
  std::vector<OperandSpec> operands;
  std::vector<AttributeSpec> attributes;

  // The text is ours, so a mistake in it stops the process.
  static Signature Parse(std::string_view text);

  bool is_update() const;
};

}  // namespace tensord::ops
