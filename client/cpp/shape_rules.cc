#include "client/cpp/shape_rules.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "client/cpp/formatting.h"
#include "client/cpp/logic/rules.h"
#include "client/cpp/reject.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

int64_t ElementCount(const Shape& shape) { return TensorType{.shape = shape}.size(); }

// Refuses a negative side, which could pass for an unknown one.
Shape Sides(const OpCall& call, std::string_view name) {
  Shape sides = call.Ints(name);
  ElementCount(sides);
  return sides;
}

size_t CheckAxis(int64_t axis, const TensorType& x) {
  const int64_t rank = std::ssize(x.shape);
  if (axis < -rank || axis >= rank) {
    Reject(ErrorKind::kAxis, "axis {} is out of range for {}, which has {}", axis, ToString(x),
           rank);
  }
  return axis < 0 ? axis + rank : axis;
}

// All axes, if the attribute is left out.
Shape Axes(const OpCall& call, std::string_view name, const TensorType& x) {
  Shape axes;
  if (call.Find(name) == nullptr) {
    axes.resize(x.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }
  const Shape given = call.Ints(name);
  for (const int64_t each : given) {
    const auto axis = static_cast<int64_t>(CheckAxis(each, x));
    if (std::ranges::count(axes, axis) > 0) {
      Reject(ErrorKind::kValue, "{} {} names axis {} twice", name, ToString(given), axis);
    }
    axes.push_back(axis);
  }
  return axes;
}

Shape Broadcast(const Shape& left, const Shape& right) {
  const bool left_longer = left.size() >= right.size();
  Shape result = left_longer ? left : right;
  auto side = result.rbegin();
  const Shape& shorter = left_longer ? right : left;
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++side) {
    if (*other == 1) continue;
    if (*side == 1 || *side == kUnknownSide) *side = *other;
    if (!MayEqual(*other, *side)) {
      Reject(ErrorKind::kValue,
             "cannot broadcast {} with {}: sides {} and {} differ, and neither is 1",
             FormatSides(left), FormatSides(right), *side, *other);
    }
  }
  return result;
}

Shape BroadcastTo(const TensorType& x, const Shape& shape) {
  const auto fits = [](int64_t from, int64_t to) { return from == 1 || MayEqual(from, to); };
  if (x.shape.size() > shape.size() ||
      !std::equal(x.shape.rbegin(), x.shape.rend(), shape.rbegin(), fits)) {
    Reject(ErrorKind::kValue, "cannot broadcast {} to {}", ToString(x), FormatSides(shape));
  }
  return shape;
}

Shape BroadcastAll(std::span<const OperandType> operands) {
  Shape shape;
  for (const OperandType& operand : operands) {
    const Shape& other = TypeOf(operand).shape;
    if (other != shape && !other.empty()) shape = Broadcast(shape, other);
  }
  return shape;
}

Shape Reduce(const OpCall& call, const TensorType& x, bool allow_empty) {
  const Shape axes = Axes(call, "axis", x);
  const bool keepdims = call.Int("keepdims") != 0;
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(x.shape); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (reduced && x.shape[axis] == 0 && !allow_empty) {
      Reject(ErrorKind::kValue, "axis {} of {} is empty, so there is nothing to pick", axis,
             ToString(x));
    }
    if (!reduced || keepdims) shape.push_back(reduced ? 1 : x.shape[axis]);
  }
  return shape;
}

Shape Matmul(const TensorType& left, const TensorType& right) {
  if (left.shape.empty() || right.shape.empty()) {
    Reject(ErrorKind::kValue, "cannot multiply {} by {}: each needs at least one axis",
           ToString(left), ToString(right));
  }
  const auto batch = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2));
  };
  const int64_t depth = left.shape.back();
  if (!MayEqual(right.shape[batch(right.shape).size()], depth)) {
    Reject(ErrorKind::kValue,
           "cannot multiply {} by {}: the left has {} columns, so the right needs {} rows",
           ToString(left), ToString(right), depth, depth);
  }
  Shape shape = Broadcast(batch(left.shape), batch(right.shape));
  if (left.shape.size() > 1) shape.push_back(left.shape.end()[-2]);
  if (right.shape.size() > 1) shape.push_back(right.shape.back());
  return shape;
}

Shape Reshape(const TensorType& x, const Shape& given) {
  Shape shape = given;
  if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    if (std::ranges::count(shape, -1) > 0) {
      Reject(ErrorKind::kValue, "shape {} has more than one -1", ToString(given));
    }
    const int64_t known = ElementCount(shape);
    if (known > 0 && x.has_unknown_side()) return given;
    if (known == 0 || x.size() % known != 0) {
      Reject(ErrorKind::kValue, "cannot reshape {} to {}: no single side fits the -1", ToString(x),
             ToString(given));
    }
    *unknown = x.size() / known;
  }
  if (const int64_t count = ElementCount(shape); !x.has_unknown_side() && count != x.size()) {
    Reject(ErrorKind::kValue, "cannot reshape {} to {}: {} elements are not {}", ToString(x),
           ToString(given), x.size(), ElementCount(shape));
  }
  return shape;
}

Shape Transpose(const OpCall& call, const TensorType& x) {
  Shape order = Axes(call, "axes", x);
  if (call.Find("axes") == nullptr) std::ranges::reverse(order);
  if (order.size() != x.shape.size()) {
    Reject(ErrorKind::kValue, "axes {} do not name each axis of {}", ToString(order), ToString(x));
  }
  for (int64_t& axis : order) axis = x.shape[axis];
  return order;
}

bool Contains(int64_t side, int64_t start, int64_t size, int64_t step) {
  if (size == 0 || side == kUnknownSide) return true;
  int64_t last = 0;
  if (__builtin_mul_overflow(size - 1, step, &last) || __builtin_add_overflow(last, start, &last)) {
    return false;
  }
  return std::min(start, last) >= 0 && std::max(start, last) < side;
}

Shape Region(const OpCall& call, const TensorType& x, std::span<const OperandType> positions) {
  const size_t rank = x.shape.size();
  Shape starts;
  for (const OperandType& start : positions) {
    starts.push_back(std::get<Scalar>(start).As<int64_t>());
  }
  Shape sizes = call.Ints("sizes");
  const Shape steps = call.Find("steps") != nullptr ? call.Ints("steps") : Shape(rank, 1);
  if (starts.size() != rank || sizes.size() != rank || steps.size() != rank) {
    Reject(ErrorKind::kValue, "{} needs {} starts, sizes and steps, but got {}, {} and {}",
           ToString(x), rank, starts.size(), sizes.size(), steps.size());
  }
  ElementCount(sizes);  // Refuses a negative one.
  for (size_t axis = 0; axis < rank; ++axis) {
    if (steps[axis] == 0) Reject(ErrorKind::kValue, "the step on axis {} is 0", axis);
    if (!Contains(x.shape[axis], starts[axis], sizes[axis], steps[axis])) {
      Reject(ErrorKind::kIndex, "{} elements from {} in steps of {} do not fit axis {} of {}",
             sizes[axis], starts[axis], steps[axis], axis, ToString(x));
    }
  }
  return sizes;
}

Shape Concat(const OpCall& call, const TensorType& first) {
  const size_t axis = CheckAxis(call.Int("axis"), first);
  Shape shape = first.shape;
  for (const OperandType& operand : call.operands.subspan(1)) {
    const TensorType& part = TypeOf(operand);
    Shape expected = shape;
    expected[axis] = kUnknownSide;
    if (!std::ranges::equal(part.shape, expected, MayEqual)) {
      Reject(ErrorKind::kValue, "cannot join {} and {} along axis {}: their other sides must match",
             ToString(first), ToString(part), axis);
    }
    const bool unknown = shape[axis] == kUnknownSide || part.shape[axis] == kUnknownSide;
    shape[axis] = unknown ? kUnknownSide : shape[axis] + part.shape[axis];
  }
  return shape;
}

// The first of `count` neighbouring axes of x.
int64_t FirstAxis(const OpCall& call, const TensorType& x, int64_t count) {
  const int64_t rank = std::ssize(x.shape);
  if (count == 0 && call.Int("axis") == rank) return rank;
  const auto axis = static_cast<int64_t>(CheckAxis(call.Int("axis"), x));
  if (axis + count > rank) {
    Reject(ErrorKind::kIndex, "cannot index {} axes of {} from axis {} on", count, ToString(x),
           axis);
  }
  return axis;
}

// `shape`, with `sides` in place of `count` of its own.
Shape Splice(Shape shape, int64_t axis, int64_t count, const Shape& sides) {
  const auto first = shape.begin() + axis;
  shape.insert(shape.erase(first, first + count), sides.begin(), sides.end());
  return shape;
}

Shape Pick(const OpCall& call, const TensorType& x, std::span<const OperandType> indices) {
  if (indices.empty()) return x.shape;
  const int64_t count = std::ssize(indices);
  const int64_t first = FirstAxis(call, x, count);
  const Shape picked = BroadcastAll(indices);
  const bool picks_some = std::ranges::all_of(picked, [](int64_t side) { return side > 0; });
  for (int64_t axis = first; axis < first + count; ++axis) {
    if (x.shape[axis] != 0 || !picks_some) continue;
    Reject(ErrorKind::kIndex, "axis {} of {} is empty, so no index is in range", axis, ToString(x));
  }
  return Splice(x.shape, first, count, picked);
}

Shape Mask(const OpCall& call, const TensorType& x, const TensorType& mask) {
  const int64_t count = std::ssize(mask.shape);
  const int64_t first = FirstAxis(call, x, count);
  if (!std::equal(mask.shape.begin(), mask.shape.end(), x.shape.begin() + first, MayEqual)) {
    Reject(ErrorKind::kIndex, "the mask {} does not match the sides of {} from axis {} on",
           FormatSides(mask.shape), ToString(x), first);
  }
  return Splice(x.shape, first, count, {kUnknownSide});
}

Shape TopK(const OpCall& call, const TensorType& x) {
  const size_t axis = CheckAxis(call.Int("axis"), x);
  const int64_t k = call.Int("k");
  if (k < 0 || (k > x.shape[axis] && x.shape[axis] != kUnknownSide)) {
    Reject(ErrorKind::kValue, "k is {}, but axis {} of {} has {} elements", k, axis, ToString(x),
           x.shape[axis]);
  }
  Shape shape = x.shape;
  shape[axis] = k;
  return shape;
}

Shape LikeFirst(const OpCall& call, const TensorType& x) {
  if (call.Find("axis") != nullptr) CheckAxis(call.Int("axis"), x);
  for (const OperandType& other : call.operands.subspan(1)) BroadcastTo(TypeOf(other), x.shape);
  return x.shape;
}

Shape Linear(const TensorType& x, const TensorType& weight, std::span<const OperandType> bias) {
  if (x.shape.empty() || weight.shape.size() != 2 || !MayEqual(x.shape.back(), weight.shape[1])) {
    Reject(ErrorKind::kValue,
           "cannot apply the weight {} to {}: the weight must be [out,in], and x [...,in]",
           ToString(weight), ToString(x));
  }
  const Shape out = {weight.shape[0]};
  if (!bias.empty() && !std::ranges::equal(TypeOf(bias[0]).shape, out, MayEqual)) {
    Reject(ErrorKind::kValue, "the bias must be {}, but is {}", FormatSides(out),
           ToString(TypeOf(bias[0])));
  }
  return Splice(x.shape, std::ssize(x.shape) - 1, 1, out);
}

Shape Attention(const TensorType& query, const TensorType& key, const TensorType& value,
                std::span<const OperandType> mask) {
  if (std::min({query.shape.size(), key.shape.size(), value.shape.size()}) < 2 ||
      !MayEqual(query.shape.back(), key.shape.back()) ||
      !MayEqual(key.shape.end()[-2], value.shape.end()[-2])) {
    Reject(ErrorKind::kValue,
           "the query, key and value must be [...,m,d], [...,n,d] and [...,n,e], but are {}, {} "
           "and {}",
           ToString(query), ToString(key), ToString(value));
  }
  Shape shape;
  for (const TensorType* each : {&query, &key, &value}) {
    shape = Broadcast(shape, {each->shape.begin(), each->shape.end() - 2});
  }
  shape.insert(shape.end(), {query.shape.end()[-2], key.shape.end()[-2]});
  if (!mask.empty()) BroadcastTo(TypeOf(mask[0]), shape);
  shape.back() = value.shape.back();
  return shape;
}

Shape Embedding(const TensorType& indices, const TensorType& weight) {
  if (weight.shape.size() != 2) {
    Reject(ErrorKind::kValue, "the weight must be a matrix, but is {}", ToString(weight));
  }
  const Attributes first_axis = {{"axis", 0}};
  return Pick({{}, first_axis, first_axis}, weight, std::array{OperandType(&indices)});
}

Shape Loss(const OpCall& call, const TensorType& x, const TensorType& target) {
  Shape wanted = x.shape;
  if (call.Find("ignore_index") != nullptr) {
    const int64_t fallback = x.shape.size() > 1 ? 1 : 0;
    const size_t axis = CheckAxis(call.Find("axis") != nullptr ? call.Int("axis") : fallback, x);
    if (x.shape[axis] == 0) {
      Reject(ErrorKind::kValue, "axis {} of {} has no classes", axis, ToString(x));
    }
    wanted = Splice(x.shape, axis, 1, {});
  }
  if (!std::ranges::equal(target.shape, wanted, MayEqual)) {
    Reject(ErrorKind::kValue, "for {} the target must be {}, but is {}", ToString(x),
           FormatSides(wanted), ToString(target));
  }
  return std::get<std::string>(call.Require("reduction")) == "none" ? target.shape : Shape{};
}

bool FitsConvolution(int64_t channels, int64_t groups, std::span<const OperandType> parameters) {
  const Shape& weight = TypeOf(parameters.front()).shape;
  const auto divides = [&](int64_t count) { return count == kUnknownSide || count % groups == 0; };
  return weight.size() == 4 && groups > 0 && divides(channels) && divides(weight[0]) &&
         (channels == kUnknownSide || MayEqual(weight[1], channels / groups)) &&
         (parameters.size() == 1 ||
          std::ranges::equal(TypeOf(parameters[1]).shape, Shape{weight[0]}, MayEqual));
}

// Nothing for a call that does not fit: there are many ways, and the daemon names each.
std::optional<Shape> Windows(const OpCall& call, Shape shape, std::span<const OperandType> rest) {
  if (shape.size() != 3 && shape.size() != 4) return std::nullopt;
  const bool pools = rest.empty();
  Shape window;
  if (pools) {
    window = call.Ints("kernel_size");
  } else {
    if (!FitsConvolution(shape.end()[-3], call.Int("groups"), rest)) return std::nullopt;
    const Shape& weight = TypeOf(rest[0]).shape;
    shape.end()[-3] = weight[0];
    window = {weight[2], weight[3]};
  }
  const std::array pairs = {window, call.Find("stride") != nullptr ? call.Ints("stride") : window,
                            call.Ints("padding"), pools ? Shape{1} : call.Ints("dilation")};
  for (const Shape& pair : pairs) {
    if (pair.empty() || pair.size() > 2 || std::ranges::max(pair) > INT32_MAX) return std::nullopt;
  }
  for (const bool is_width : {false, true}) {
    const auto at = [&](int which) { return is_width ? pairs[which].back() : pairs[which][0]; };
    const auto [taps, stride, padding, dilation] = std::array{at(0), at(1), at(2), at(3)};
    int64_t& side = shape.end()[is_width ? -1 : -2];
    if (taps == 0 || stride < 1 || padding < 0 || dilation < 1) return std::nullopt;
    if (pools && (side == 0 || taps < 2 * padding)) return std::nullopt;
    const bool is_known = side != kUnknownSide && taps != kUnknownSide;
    const int64_t slack = side + 2 * padding - dilation * (taps - 1) - 1;
    if (is_known && slack < 0) return std::nullopt;
    side = is_known ? slack / stride + 1 : kUnknownSide;
  }
  return shape;
}

}  // namespace

const TensorType& TypeOf(const OperandType& operand) {
  // In the order of Scalar::Variant.
  static const auto* const kLiterals = new std::vector<TensorType>{
      {DType::kBool}, {DType::kInt64}, {DType::kUInt64}, {DType::kFloat32}, {DType::kComplex64}};
  const auto* literal = std::get_if<Scalar>(&operand);
  return literal != nullptr ? (*kLiterals)[literal->value().index()] : *std::get<0>(operand);
}

const Attribute* OpCall::Find(std::string_view name) const {
  for (const Attributes* source : {&attributes, &defaults}) {
    if (const auto found = source->find(name); found != source->end()) return &found->second;
  }
  return nullptr;
}

const Attribute& OpCall::Require(std::string_view name) const {
  const Attribute* attribute = Find(name);
  if (attribute == nullptr) ThrowMalformed("an op that lacks an attribute of its shape rule");
  return *attribute;
}

Shape OpCall::Ints(std::string_view name) const {
  const auto* list = std::get_if<Shape>(&Require(name));
  return list != nullptr ? *list : Shape{Int(name)};
}

std::optional<Shape> ResultShape(v1::ShapeRule rule, const OpCall& call) {
  const auto operand = [&](size_t position) -> const TensorType& {
    if (position >= call.operands.size())
      ThrowMalformed("an op with too few operands for its rule");
    return TypeOf(call.operands[position]);
  };
  const auto after = [&](size_t position) {
    operand(position);
    return call.operands.subspan(position + 1);
  };
  // The operand at `position` is written over a part of the first.
  const auto update = [&](size_t position, const Shape& part) {
    BroadcastTo(operand(position), part);
    return operand(0).shape;
  };
  switch (rule) {
    case v1::SHAPE_RULE_BROADCAST:
      return BroadcastAll(call.operands);
    case v1::SHAPE_RULE_CREATE:
      return Sides(call, "shape");
    case v1::SHAPE_RULE_REDUCE:
    case v1::SHAPE_RULE_REDUCE_NONEMPTY:
      return Reduce(call, operand(0), rule == v1::SHAPE_RULE_REDUCE);
    case v1::SHAPE_RULE_ALONG_AXIS:
      CheckAxis(call.Int("axis"), operand(0));
      return operand(0).shape;
    case v1::SHAPE_RULE_MATMUL:
      return Matmul(operand(0), operand(1));
    case v1::SHAPE_RULE_RESHAPE:
      return Reshape(operand(0), call.Ints("shape"));
    case v1::SHAPE_RULE_TRANSPOSE:
      return Transpose(call, operand(0));
    case v1::SHAPE_RULE_BROADCAST_TO:
      return BroadcastTo(operand(0), Sides(call, "shape"));
    case v1::SHAPE_RULE_SLICE:
      return Region(call, operand(0), after(0));
    case v1::SHAPE_RULE_SLICE_UPDATE:
      return update(1, Region(call, operand(0), after(1)));
    case v1::SHAPE_RULE_CONCAT:
      return Concat(call, operand(0));
    case v1::SHAPE_RULE_TAKE:
    case v1::SHAPE_RULE_GATHER:
      return Pick(call, operand(0), after(0));
    case v1::SHAPE_RULE_PUT:
      return update(2, Pick(call, operand(0), std::array{OperandType(&operand(1))}));
    case v1::SHAPE_RULE_SCATTER:
      return update(1, Pick(call, operand(0), after(1)));
    case v1::SHAPE_RULE_MASKED_SELECT:
      return Mask(call, operand(0), operand(1));
    case v1::SHAPE_RULE_MASKED_UPDATE:
      return update(2, Mask(call, operand(0), operand(1)));
    case v1::SHAPE_RULE_TOP_K:
      return TopK(call, operand(0));
    case v1::SHAPE_RULE_LIKE_FIRST:
      return LikeFirst(call, operand(0));
    case v1::SHAPE_RULE_LINEAR:
      return Linear(operand(0), operand(1), after(1));
    case v1::SHAPE_RULE_ATTENTION:
      // The rule says nothing of a mask's dtype.
      if (!after(2).empty() && operand(3).dtype != DType::kBool && !IsFloating(operand(3).dtype)) {
        return std::nullopt;
      }
      return Attention(operand(0), operand(1), operand(2), after(2));
    case v1::SHAPE_RULE_EMBEDDING:
      return Embedding(operand(0), operand(1));
    case v1::SHAPE_RULE_LOSS:
      return Loss(call, operand(0), operand(1));
    case v1::SHAPE_RULE_WINDOWS:
      return Windows(call, operand(0).shape, after(0));
    case v1::SHAPE_RULE_GATE_NETWORK:
      return GateNetworkShape(call, operand(0), operand(1), operand(2));
    case v1::SHAPE_RULE_CIRCUIT:
      return CircuitShape(call, operand(0));
    default:
      return std::nullopt;
  }
}

}  // namespace tensord::client
