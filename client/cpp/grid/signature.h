// What the ops that give a batch take. Since plain values have no session, these come from the
// registry when the SDK is generated, not when it connects.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tensord/grid/items.h"

namespace tensord::client {

using KindSet = unsigned;

template <typename... Kinds>
constexpr KindSet AnyOf(Kinds... kinds) {
  return ((1U << static_cast<int>(kinds)) | ...);
}

struct ItemParameter {
  std::string_view name;
  KindSet kinds = 0;
  // If not 0, a plain int must be from 0 up to, but without, this.
  int choices = 0;
};

struct ItemSignature {
  // With "grid_".
  std::string_view name;
  // Those past the last have no name.
  std::array<ItemParameter, 3> parameters;
  KindSet gives;
  // 0 for an op that does not work item by item.
  int step_code = 0;
  bool is_variadic = false;
  bool takes_capacity = false;
};

struct ItemsType {
  grid::Kind kind;
  // Or kUnknownSide.
  int64_t count;
};

// By its name without "grid_". Throws if there is none.
const ItemSignature& FindItemOp(std::string_view name);

// These throw an error that names the op, if the call does not fit it.
ItemsType ResultType(const ItemSignature& op, std::span<const grid::Items> operands,
                     std::optional<int64_t> capacity);
void CheckKind(std::string_view op, const ItemParameter& parameter, const grid::Items& operand);
void CheckCapacity(std::string_view op, std::optional<int64_t> capacity);
// That `operand` has one item, or one for each of the `count` others.
void CheckCovers(std::string_view op, std::string_view name, const grid::Items& operand,
                 int64_t count, std::string_view others);

}  // namespace tensord::client
