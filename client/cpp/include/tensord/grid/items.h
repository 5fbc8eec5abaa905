#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensord/grid/values.h"
#include "tensord/tensor.h"

namespace tensord {

class TreeVisitor;

namespace client {
struct Expression;
}

namespace grid {

// An immutable batch of items of one kind, any of which may have failed. Like a Tensor, it lives on
// the daemon, and its ops are recorded until something waits.
//
// A plain value converts to a batch of one item, which pairs with every item of another batch. It
// has no session, nor does the result of an op on such batches alone, until it meets one that does.
class Items {
 public:
  // Holds nothing; using it throws.
  Items() = default;
  // From what `rows()` gave.
  Items(Kind kind, Tensor rows);

  // NOLINTBEGIN(google-explicit-constructor)
  template <std::integral T>
  Items(T number) : Items(Plain(Scalar(number).As<int>())) {}
  Items(int row, int column) : Items(Plain(Vec{row, column})) {}
  template <std::convertible_to<Value> T>
  requires std::is_class_v<T> Items(T value) : Items(Plain(std::move(value))) {}
  // NOLINTEND(google-explicit-constructor)

  Kind kind() const { return kind_; }
  // It never waits, so it is kUnknownSide for what follows from `Explode` and has not been read.
  int64_t known_size() const;
  // If it is unknown, this first runs the batch.
  int64_t size() const;
  // The tensor behind it, with an item in each row, as docs/grid.md lays it out.
  const Tensor& rows() const;

  // From the end, if negative. It takes `size()`; the op `Take` does not.
  Items At(const std::vector<int64_t>& positions) const;

  // These wait, as `Fetch` does.
  std::vector<Value> ToValues(const WaitOptions& options = {}) const;
  std::string ToJson(const WaitOptions& options = {}) const;

  void Visit(TreeVisitor& visit);

 private:
  friend struct client::Expression;

  static Items Plain(Value value);

  // It has the rows or the expression.
  Tensor rows_;
  std::shared_ptr<const client::Expression> expression_;
  Kind kind_ = Kind::kFailed;
};

struct GrowthOptions {
  // In cells, for each item of the result; a larger item fails. By default there is room for any.
  std::optional<int64_t> capacity = {};
};

// Records any op of grid/ops.h by its name, such as "rot90". A side or a key is its int.
Items Call(std::string_view op, std::vector<Items> operands, const GrowthOptions& options = {});

}  // namespace grid
}  // namespace tensord
