#include "client/cpp/grid/signature.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "client/cpp/grid/expression.h"
#include "client/cpp/grid/signatures.h"
#include "client/cpp/reject.h"

namespace tensord::client {
namespace {

using grid::Items;
using grid::Kind;

std::string_view ShortName(const ItemSignature& op) {
  return op.name.substr(op.name.find('_') + 1);
}

std::string NamesOfKinds(KindSet kinds) {
  std::vector<std::string_view> names;
  for (; kinds != 0; kinds &= kinds - 1) {
    names.push_back(Name(static_cast<Kind>(std::countr_zero(kinds))));
  }
  return fmt::format("{}", fmt::join(names, " or "));
}

void CheckArity(const ItemSignature& op, int64_t count) {
  const int64_t named = std::ranges::count_if(op.parameters, &ItemParameter::kinds);
  if (count == named || (op.is_variadic && count > named)) return;
  Reject(ErrorKind::kType, "{}: takes {}{} operands, but got {}", op.name,
         op.is_variadic ? "at least " : "", named, count);
}

int64_t ResultCount(const ItemSignature& op, std::span<const Items> operands) {
  if (op.name == "grid_take" || op.name == "grid_collect") return operands[1].known_size();
  int64_t sum = 0;
  int64_t common = 1;
  bool any_unknown = false;
  for (const Items& operand : operands) {
    const int64_t count = operand.known_size();
    sum += count;
    any_unknown = any_unknown || count == kUnknownSide;
    if (op.is_variadic || count == 1 || count == kUnknownSide) continue;
    if (common != 1 && common != count) {
      Reject(ErrorKind::kValue, "{}: cannot pair a batch of {} items with one of {}", op.name,
             common, count);
    }
    common = count;
  }
  if (any_unknown && common == 1) return kUnknownSide;
  return op.is_variadic ? sum : common;
}

}  // namespace

const ItemSignature& FindItemOp(std::string_view name) {
  const auto found = std::ranges::lower_bound(kItemSignatures, name, {}, ShortName);
  if (found == kItemSignatures.end() || ShortName(*found) != name) {
    Reject(ErrorKind::kOther, "there is no grid op {:?} that gives a batch", name);
  }
  return *found;
}

ItemsType ResultType(const ItemSignature& op, std::span<const Items> operands,
                     std::optional<int64_t> capacity) {
  CheckArity(op, std::ssize(operands));
  if (capacity && !op.takes_capacity) Reject(ErrorKind::kType, "{}: takes no capacity", op.name);
  CheckCapacity(op.name, capacity);
  auto kind = static_cast<Kind>(std::countr_zero(op.gives));
  // Neighbours that take the same kinds must be of one, but an int may meet a vec.
  KindSet before = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const ItemParameter& parameter = op.parameters[op.is_variadic ? 0 : i];
    CheckKind(op.name, parameter, operands[i]);
    if (parameter.kinds == before && before != AnyOf(Kind::kInt, Kind::kVec) &&
        operands[i].kind() != operands[i - 1].kind()) {
      Reject(ErrorKind::kType, "{}: its operands must be of one kind, but got {} and {}", op.name,
             Name(operands[i - 1].kind()), Name(operands[i].kind()));
    }
    if (parameter.kinds == op.gives) kind = std::max(kind, operands[i].kind());
    before = parameter.kinds;
  }
  return {kind, ResultCount(op, operands)};
}

void CheckKind(std::string_view op, const ItemParameter& parameter, const Items& operand) {
  const Expression* expression = Expression::Of(operand);
  if ((parameter.kinds & AnyOf(operand.kind())) == 0) {
    Reject(ErrorKind::kType, "{}: {} must be of the kind {}, but got {}", op, parameter.name,
           NamesOfKinds(parameter.kinds), Name(operand.kind()));
  }
  const int* number = expression != nullptr ? std::get_if<int>(&expression->value) : nullptr;
  if (parameter.choices > 0 && number != nullptr && (*number < 0 || *number >= parameter.choices)) {
    Reject(ErrorKind::kValue, "{}: {} must be from 0 to {}, but got {}", op, parameter.name,
           parameter.choices - 1, *number);
  }
}

void CheckCapacity(std::string_view op, std::optional<int64_t> capacity) {
  if (capacity.value_or(1) >= 1) return;
  Reject(ErrorKind::kValue, "{}: capacity must be at least 1, but got {}", op, *capacity);
}

void CheckCovers(std::string_view op, std::string_view name, const Items& operand, int64_t count,
                 std::string_view others) {
  const int64_t own = operand.known_size();
  if (own == 1 || own == count || own == kUnknownSide || count == kUnknownSide) return;
  Reject(ErrorKind::kValue, "{}: {} has {} items, but there are {} {}", op, name, own, count,
         others);
}

}  // namespace tensord::client
