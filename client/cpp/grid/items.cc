// Batches, and the calls that make one from others.
#include <algorithm>

#include "client/cpp/grid/home.h"
#include "client/cpp/grid/layout.h"
#include "client/cpp/reject.h"
#include "tensord/grid.h"
#include "tensord/tree.h"

namespace tensord {
namespace client {

const Expression* Expression::Of(const grid::Items& items) {
  if (items.expression_ == nullptr && !items.rows_.has_value()) {
    Reject(ErrorKind::kOther, "the batch holds nothing: it was never assigned, or was moved from");
  }
  return items.expression_.get();
}

grid::Items Expression::Wrap(grid::Kind kind, Expression expression) {
  grid::Items items;
  items.expression_ = std::make_shared<const Expression>(std::move(expression));
  items.kind_ = kind;
  return items;
}

}  // namespace client

namespace grid {

using client::Expression;
using client::Home;
using client::Reject;

Items::Items(Kind kind, Tensor rows) : rows_(std::move(rows)), kind_(kind) {
  client::CheckRows(rows_.known_type(), kind);
}

Items Items::Plain(Value value) {
  const Kind kind = KindOf(value);
  if (kind == Kind::kFailed) {
    Reject(ErrorKind::kType, "a failed value has no kind, so give it to FromValues with one");
  }
  try {
    client::CheckValue(value);
  } catch (const Error& error) {
    Reject(error.kind(), "the plain {} {}", Name(kind), error.what());
  }
  return Expression::Wrap(kind, {std::move(value)});
}

int64_t Items::known_size() const {
  return Expression::Of(*this) != nullptr ? expression_->count : rows_.known_type().shape.at(0);
}

int64_t Items::size() const {
  return known_size() != kUnknownSide ? known_size() : rows_.shape()[0];
}

const Tensor& Items::rows() const {
  if (Expression::Of(*this) != nullptr) {
    Reject(ErrorKind::kType,
           "this batch is not on the daemon: it follows from a candidate's stand-in, or from plain "
           "values alone, which FromValues can upload");
  }
  return rows_;
}

Items Items::At(const std::vector<int64_t>& positions) const {
  const int64_t count = size();
  std::vector<Value> values;
  values.reserve(positions.size());
  for (const int64_t position : positions) {
    if (position < -count || position >= count) {
      Reject(ErrorKind::kIndex, "position {} is out of range for {} items", position, count);
    }
    values.emplace_back(static_cast<int>(position));
  }
  return Take(*this, {Kind::kInt, Home(rows()).Upload(values, Kind::kInt)});
}

std::vector<Value> Items::ToValues(const WaitOptions& options) const {
  return std::move(Fetch({*this}, options)[0]);
}

void Items::Visit(TreeVisitor& visit) {
  // A trace could not tell one expression from another.
  if (expression_ != nullptr) rows();
  visit("rows", rows_);
  visit.Ignore(expression_);
  visit("kind", kind_);
}

Items Call(std::string_view op, std::vector<Items> operands, const GrowthOptions& options) {
  // Parameters live until the caller's semicolon; a local does not.
  std::vector<Items> consumed = std::move(operands);
  const client::ItemSignature& signature = client::FindItemOp(op);
  const auto [kind, count] = client::ResultType(signature, consumed, options.capacity);
  if (!std::ranges::all_of(consumed, Expression::Of)) {
    return {kind,
            Home::Of(op, consumed).Apply(signature, consumed, options.capacity, {kind, count})};
  }
  int depth = 0;
  for (const Items& operand : consumed) depth = std::max(depth, Expression::Of(operand)->depth + 1);
  if (depth > client::kMaxSteps) {
    client::ThrowExhausted("{}: a chain of ops on no batch of the daemon's may be {} long",
                           signature.name, client::kMaxSteps);
  }
  return Expression::Wrap(kind,
                          {{}, &signature, std::move(consumed), options.capacity, count, depth});
}

Exploded Explode(Items sets) {
  client::CheckKind("grid_explode", {"s", client::AnyOf(Kind::kObjs)}, sets);
  const Operand rows = sets.rows();
  const TensorType type = client::RowsType(kUnknownSide);
  const auto results =
      Home(sets.rows()).RecordSeveral("grid_explode", {&rows, 1}, {}, {type, type});
  return {std::move(sets), {Kind::kObj, results[0]}, {Kind::kInt, results[1]}};
}

Items Exploded::Spread(Items x) const {
  client::CheckCovers("Spread", "x", x, sets.known_size(), "sets");
  if (x.known_size() == 1) return x;
  // Where a count is not known yet, an op on both lets the daemon check it, or repeat one item.
  if (x.known_size() == kUnknownSide || sets.known_size() == kUnknownSide) {
    x = Branch(Size(sets), x, x);
  }
  return Take(std::move(x), owners);
}

Items Exploded::Collect(Items patches, const GrowthOptions& options) const {
  return grid::Collect(std::move(patches), sets, options);
}

}  // namespace grid
}  // namespace tensord
