#pragma once

#include <cstdint>
#include <memory>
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
  kNumeric,  // Not bool.
  kOrdered,  // Not complex.
  kReal,     // Neither.
  kInexact,  // Floating or complex.
  kFloating,
  kInteger,
  kBits,  // Integers and booleans.

  kAssigned,  // Cast to the first operand's dtype. Marks the op as an update.
  kMask,
  kIndex,
  kPosition,  // An integer literal.
  kOwn,       // Keeps its own dtype.
  kItems,     // A batch for the grid ops, spelled as what it takes: "[grid|obj]".
};

constexpr bool IsPromoted(OperandType type) { return type <= OperandType::kBits; }

// Spelled likewise, but a choice as its options: "left|right". In the order of the protocol's enum.
enum class AttributeType : uint8_t {
  kBool,
  kInt,
  kFloat,
  kScalar,
  kInts,
  kDType,
  kChoice,
  kProgram,
  kText,
};

std::string_view Name(AttributeType type);

class Program;

struct NamedProgram {
  uint64_t handle = 0;
  // Once the session has looked it up.
  std::shared_ptr<const Program> program;
};

using Attribute = std::variant<graph::Literal, ir::Dims, ir::DType, std::string, NamedProgram>;

struct OperandSpec {
  std::string name;
  OperandType type;
  bool variadic = false;
  // The last one may be, with the default "none".
  bool optional = false;
  // For kItems. The protocol's OperandInfo says what the words mean.
  std::vector<std::string> takes;
};

struct AttributeSpec {
  std::string name;
  AttributeType type;
  bool required = true;
  // Empty if required, or if the default is "none".
  std::optional<Attribute> fallback;
  std::vector<std::string> choices;
};

struct Signature {
  std::string name;
  std::vector<OperandSpec> operands;
  std::vector<AttributeSpec> attributes;
  // The kinds that a batch of items may have as the result, spelled "-> [grid|obj]" at the end.
  std::vector<std::string> gives;

  // The text is ours, so a mistake in it stops the process.
  static Signature Parse(std::string_view text);

  bool is_update() const;
  bool runs_programs() const;
  bool takes_items() const;
  bool takes_text() const;
};

}  // namespace tensord::ops
