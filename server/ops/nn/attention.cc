// Attention: a plain composition that defines it, and the special kernels that run it.
#include "kernels/ir/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "server/graph/gradient.h"
#include "server/graph/special.h"
#include "server/ops/linalg.h"
#include "server/ops/nn/family.h"

namespace tensord::ops {
namespace {

using Form = ir::AttentionForm;

// The operands have one floating dtype, but for the mask, and are not yet broadcast.
struct Attention {
  Value query;
  Value key;
  Value value;
  std::optional<Value> mask;
  ir::Attention sizes;

  bool adds_mask() const { return mask && mask->dtype() != DType::kBool; }
  Shape Stack(int64_t rows, int64_t columns) const {
    return Splice(sizes.batch, static_cast<int>(sizes.batch.size()), 0, {rows, columns});
  }
};

Value SumOfRows(Value x) { return Reduce(ReduceOp::kSum, x, {x.rank() - 1}); }

// The composition.

Value Weights(const Attention& a) {
  const Value products = Matmul(Widen(a.query), Transposed(Widen(a.key)));
  const int keys = products.rank() - 1;
  const Value hidden = Like(products, -std::numeric_limits<double>::infinity());
  Value scores = products * Like(products, a.sizes.scale);
  if (a.sizes.causal) {
    const Value past = LessEqual(IotaAlong(products, keys), IotaAlong(products, keys - 1));
    scores = Select(past, scores, hidden);
  }
  if (a.mask) {
    scores =
        a.adds_mask() ? scores + Cast(*a.mask, scores.dtype()) : Select(*a.mask, scores, hidden);
  }
  // The shift keeps Exp finite, and cancels out.
  const Value peak = Reduce(ReduceOp::kMax, StopGradient(scores), {scores.rank() - 1});
  const Value blind = Equal(peak, hidden);
  const Value weights = Exp(scores - Select(blind, Like(peak, 0.0), peak));
  return weights / Select(blind, Like(peak, 1.0), SumOfRows(weights));
}

Value Composed(const Attention& a) {
  if (a.sizes.keys == 0)
    return Constant(a.query.graph(), 0.0, a.query.dtype(),
                    a.Stack(a.sizes.queries, a.sizes.value_depth));
  return Matmul(Weights(a), Widen(a.value));
}

// For the query, the key, the value and the scores.
Values ComposedGradients(const Attention& a, Value gradient) {
  const Value weights = Weights(a);
  const Value pulls = Matmul(Widen(gradient), Transposed(Widen(a.value)));
  const Value slopes = weights * (pulls - SumOfRows(weights * pulls));
  const Value scaled = slopes * Like(slopes, a.sizes.scale);
  return {Matmul(scaled, Widen(a.key)), Matmul(Transposed(scaled), Widen(a.query)),
          Matmul(Transposed(weights), Widen(gradient)), slopes};
}

// The special kernels.

// A constant is stored first, or else all of its broadcast would be.
Value Spread(Value x, const Shape& shape) {
  const graph::Node* source = &x.node();
  while (IsView(source->primitive) || source->primitive == graph::Primitive::kAlias) {
    source = &x.graph()[source->inputs[0]];
  }
  const bool stored = !IsLeaf(source->primitive) || source->primitive == graph::Primitive::kInput;
  return Broadcast(stored ? x : Copy(x), shape);
}

// Heads are usually cut from the features of [sequences, tokens, ...], or of [tokens, ...], and
// merged into them again. That is free for an output that has its lines where the tokens were.
int LineAxisLike(Value x, const ir::Attention& sizes) {
  if (sizes.batch.size() == 1) return x.node().row_major ? 1 : 0;
  return sizes.batch.empty() ? 0 : 1;
}

// `rest` are the operands after the key, and `shape` has the lines on its last axis but one.
Value Launch(const Attention& a, Form form, const Values& rest, const Shape& shape, int line_axis,
             double gain = 1) {
  Values operands = {a.query, a.key};
  operands.insert(operands.end(), rest.begin(), rest.end());
  for (Value& x : operands) x = Spread(x, a.Stack(Rows(x), Columns(x)));
  if (a.mask) operands.push_back(Spread(*a.mask, a.Stack(a.sizes.queries, a.sizes.keys)));

  ir::Attention sizes = a.sizes;
  sizes.width = shape.back();
  sizes.gain = gain;
  sizes.line_axis = line_axis;
  const int lines = static_cast<int>(sizes.batch.size());
  const Shape stored = Splice(Splice(shape, lines, 1, {}), line_axis, 0, {shape[lines]});
  // Keeps the estimate of the work from overflowing.
  constexpr int64_t kLongest = 4096;
  const int64_t scores = ir::ElementCount(a.Stack(sizes.queries, sizes.keys));
  const Value output =
      graph::Special({.skeleton = ir::Skeleton::kAttention,
                      .form = static_cast<uint8_t>(form),
                      .type = {ir::Attention::OutputOf(form, a.query.dtype()), stored},
                      .work = (scores / ir::ElementCount(shape) + 1) *
                              std::min(sizes.depth + sizes.value_depth, kLongest),
                      .parameters = sizes.Parameters()},
                     operands);
  return MoveAxis(output, line_axis, lines);
}

// Of a result that is its operand, or that added up over some axes.
Values PassBack(const graph::Pullback& pullback) {
  return {Broadcast(pullback.gradient, pullback.operands[0].shape())};
}

Values AttentionGradients(const graph::Pullback& pullback) {
  const Values& given = pullback.operands;
  const Attention a = {given[0], given[1], given[2],
                       given.size() > 3 ? std::optional(given[3]) : std::nullopt,
                       ir::Attention::From(pullback.parameters)};
  const int64_t queries = a.sizes.queries;
  const int in_order = static_cast<int>(a.sizes.batch.size());
  const Value gradient = pullback.gradient;
  const Value statistics = Launch(a, Form::kStatistics, {a.value}, a.Stack(queries, 2), in_order);
  const Value delta = SumOfRows(Widen(gradient) * Widen(pullback.result));
  const auto of = [&](Value x, Form form, Value carried, double factor) {
    return Launch(a, form, {carried, a.value, gradient, statistics, delta},
                  a.Stack(Rows(x), Columns(carried)), LineAxisLike(x, a.sizes), factor);
  };
  const auto of_mask = [&](Value mask) {
    const Shape shape = Splice(mask.shape(), 0, 0, Shape(in_order + 2 - mask.rank(), 1));
    // A softmax ignores what is added to its whole row.
    if (shape.back() == 1) return ZerosLike(mask);
    if (shape[in_order] > 1) {
      return Launch(a, Form::kMaskGradient, {a.value, a.value, gradient, statistics, delta}, shape,
                    in_order);
    }
    // A bias for each key is one more feature of it, which is 1 in every query.
    const Value ones = Constant(mask.graph(), 1.0, a.query.dtype(), {queries, 1});
    return Transposed(of(a.key, Form::kKeyGradient, ones, 1));
  };

  Values gradients = {of(a.query, Form::kQueryGradient, a.key, a.sizes.scale),
                      of(a.key, Form::kKeyGradient, a.query, a.sizes.scale),
                      of(a.value, Form::kValueGradient, gradient, 1)};
  if (a.adds_mask()) gradients.push_back(of_mask(*a.mask));
  // A second gradient goes through the composition. With none, the planner drops that.
  const Values composed = ComposedGradients(a, gradient);
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = WithGradient(gradients[i], {composed[i]}, PassBack);
  }
  return gradients;
}

Value Tiled(Attention a) {
  if (!a.query.graph().traits().multiplies_halves) {
    for (Value* x : {&a.query, &a.key, &a.value}) *x = Widen(*x);
    if (a.adds_mask()) a.mask = Cast(*a.mask, a.query.dtype());
  }
  Values operands = {a.query, a.key, a.value};
  if (a.mask) operands.push_back(*a.mask);
  const Value result =
      Launch(a, Form::kResult, {a.value}, a.Stack(a.sizes.queries, a.sizes.value_depth),
             LineAxisLike(a.query, a.sizes));
  return WithGradient(result, operands, AttentionGradients, a.sizes.Parameters());
}

bool IsComposed(const Attention& a) {
  // A GPU's kernel would leave most of each tile empty, and walk a head's keys in one block. The
  // scores of so few queries take no more room than the keys do.
  constexpr int64_t kFewQueries = 8;
  constexpr int64_t kManyKeys = 128;
  const bool decodes = a.sizes.queries <= kFewQueries && a.sizes.keys > kManyKeys;
  const auto is_empty = [](Value x) { return x.type().size() == 0; };
  const graph::DeviceTraits& device = a.query.graph().traits();
  return is_empty(a.query) || is_empty(a.key) || is_empty(a.value) ||
         (decodes && device.is_accelerator) || device.gaps.Lacks(ir::Skeleton::kAttention);
}

// The op.

Shape BatchOf(Value query, Value key, Value value) {
  const std::string given =
      fmt::format("cannot attend with the query {}, the key {} and the value {}",
                  ToString(query.shape()), ToString(key.shape()), ToString(value.shape()));
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2) {
    Reject(ErrorKind::kValue, "{}: each needs an axis of tokens and one of features", given);
  }
  if (Columns(key) != Columns(query)) {
    Reject(ErrorKind::kValue, "{}: a query has {} features, so a key needs {}", given,
           Columns(query), Columns(query));
  }
  if (Rows(value) != Rows(key)) {
    Reject(ErrorKind::kValue, "{}: {} keys need {} values", given, Rows(key), Rows(key));
  }
  return graph::BroadcastShapes(graph::BroadcastShapes(Stacked(query, {}), Stacked(key, {})),
                                Stacked(value, {}));
}

void CheckMask(Value mask, const Shape& scores) {
  const auto fits = [](int64_t side, int64_t wanted) { return side == 1 || side == wanted; };
  if (mask.shape().size() > scores.size() ||
      !std::equal(mask.shape().rbegin(), mask.shape().rend(), scores.rbegin(), fits)) {
    Reject(ErrorKind::kValue, "the mask {} must broadcast to {}, which ends in queries and keys",
           ToString(mask.shape()), ToString(scores));
  }
}

Values Attend(Call& call) {
  Attention a = {call.Input("query"), call.Input("key"), call.Input("value")};
  if (call.HasInput("mask")) a.mask = call.Input("mask");
  if (a.adds_mask() && !IsFloating(a.mask->dtype())) {
    Reject(ErrorKind::kType,
           "mask must be bool, to say what may be seen, or floating, to be added, but got {}",
           ToString(a.mask->type()));
  }
  a.sizes = {.batch = BatchOf(a.query, a.key, a.value),
             .queries = Rows(a.query),
             .keys = Rows(a.key),
             .depth = Columns(a.key),
             .value_depth = Columns(a.value),
             .causal = call.Bool("causal")};
  a.sizes.scale =
      call.Has("scale") ? call.Float("scale") : 1 / std::sqrt(std::max<int64_t>(a.sizes.depth, 1));
  const Shape scores = a.Stack(a.sizes.queries, a.sizes.keys);
  graph::CheckShape(scores);
  if (a.mask) CheckMask(*a.mask, scores);
  return {Cast(IsComposed(a) ? Composed(a) : Tiled(a), call.dtype())};
}

constexpr Op kOps[] = {
    {"attention(query: floating, key: floating, value: floating, mask: own = none, "
     "causal: bool = false, scale: float = none)",
     "softmax(scale * query @ key.mT + mask) @ value, for [..., m, d], [..., n, d] and "
     "[..., n, e], whose leading axes broadcast. scale defaults to 1 / sqrt(d). A bool mask says "
     "which keys a query may see, and a floating one is added. If causal, query i also sees no key "
     "after key i, whatever m and n are; to continue a cache, give a mask. A query that sees no "
     "key "
     "gives zeros. Hidden keys and values must be finite too.",
     ShapeRule::kAttention, Attend},
};

}  // namespace

std::span<const Op> AttentionOps() { return kOps; }

}  // namespace tensord::ops
