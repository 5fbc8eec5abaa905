#pragma once

#include <optional>
#include <vector>

#include "client/cpp/grid/signature.h"
#include "tensord/grid/items.h"

namespace tensord::client {

// For a candidate, and for any chain of expressions, which bounds the recursion over one.
inline constexpr int kMaxSteps = 256;

// A batch that no session has yet: a plain value, the input of candidates, or an op on others.
struct Expression {
  // Null for a batch on the daemon. Throws for one that holds nothing.
  static const Expression* Of(const grid::Items& items);
  static grid::Items Wrap(grid::Kind kind, Expression expression);

  // Without an op it is this value or, if that has failed, the input.
  grid::Value value = {};
  const ItemSignature* op = nullptr;
  std::vector<grid::Items> operands = {};
  std::optional<int64_t> capacity = {};
  int64_t count = 1;
  int depth = 0;
};

}  // namespace tensord::client
