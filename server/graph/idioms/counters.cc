#include "server/graph/idioms/counters.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace tensord::graph {
namespace {

using ir::ScalarOp;
using Integer = Counters::Integer;
using Line = Counters::Line;

constexpr int64_t kForever = Counters::kForever;

struct Interval {
  Integer least;
  Integer greatest;
};

uint64_t LowBits(Integer number) { return absl::Int128Low64(number); }
Integer Modulus(ir::DType dtype) { return Integer(1) << (8 * SizeOf(dtype)); }

Interval RangeOf(ir::DType dtype) {
  const Integer least = IsSigned(dtype) ? -Modulus(dtype) / 2 : 0;
  return {least, least + Modulus(dtype) - 1};
}

Integer FloorRemainder(Integer number, Integer divisor) {
  return (number % divisor + divisor) % divisor;
}

// With room for one more.
int64_t Finite(Integer iterations) {
  return static_cast<int64_t>(std::min<Integer>(iterations, kForever - 2));
}

int64_t IterationsWithin(const Line& line, const Interval& interval) {
  if (line.first < interval.least || line.first > interval.greatest) return 0;
  if (line.step == 0) return kForever;
  const Integer end = line.step > 0 ? interval.greatest : interval.least;
  return Finite((end - line.first) / line.step + 1);
}

// The extremes that a line reaches, however often it wraps.
Interval Orbit(const Line& line, ir::DType dtype) {
  if (line.step == 0) return {line.first, line.first};
  const Integer grain = Integer(1) << std::countr_zero(LowBits(line.step));
  const auto [least, greatest] = RangeOf(dtype);
  return {least + (line.first - least) % grain, greatest - (greatest - line.first) % grain};
}

// Modulo 2^64. Each of Newton's steps doubles the three bits that are right at first.
uint64_t InverseOf(uint64_t odd) {
  uint64_t inverse = odd;
  for (int step = 0; step < 5; ++step) inverse *= 2 - odd * inverse;
  return inverse;
}

// Modulo 2^64, so k! is divided out of the factors before they are multiplied.
uint64_t Binomial(int64_t n, int k) {
  if (n < k) return 0;
  absl::InlinedVector<uint64_t, 8> factors(k);
  std::iota(factors.begin(), factors.end(), static_cast<uint64_t>(n - k + 1));
  for (int next = 2; next <= k; ++next) {
    uint64_t divisor = next;
    for (uint64_t& factor : factors) {
      const uint64_t common = std::gcd(factor, divisor);
      factor /= common;
      divisor /= common;
    }
  }
  return std::reduce(factors.begin(), factors.end(), uint64_t{1}, std::multiplies());
}

// Before wrapping.
Integer ApplyToIntegers(ScalarOp op, Integer a, Integer b, Integer c) {
  const auto truth = [](bool holds) { return Integer(holds ? 1 : 0); };
  // clang-format off
  switch (op) {
    case ScalarOp::kNegate: return -a;
    case ScalarOp::kAdd: return a + b;
    case ScalarOp::kSubtract: return a - b;
    case ScalarOp::kMultiply: return LowBits(a) * LowBits(b);
    case ScalarOp::kRemainder: return b == 0 ? 0 : FloorRemainder(a, b);
    case ScalarOp::kMinimum: return std::min(a, b);
    case ScalarOp::kMaximum: return std::max(a, b);
    case ScalarOp::kNot: return truth(a == 0);
    case ScalarOp::kAnd: return a & b;
    case ScalarOp::kOr: return a | b;
    case ScalarOp::kXor: return a ^ b;
    case ScalarOp::kEqual: return truth(a == b);
    case ScalarOp::kNotEqual: return truth(a != b);
    case ScalarOp::kLess: return truth(a < b);
    case ScalarOp::kLessEqual: return truth(a <= b);
    case ScalarOp::kSelect: return a != 0 ? b : c;
    case ScalarOp::kCheckIndex: return a < 0 ? a + b : a;
    default: return a;  // A cast.
  }
  // clang-format on
}

}  // namespace

Integer Wrap(Integer number, ir::DType dtype) {
  const Integer least = RangeOf(dtype).least;
  return least + ((number - least) & (Modulus(dtype) - 1));
}

Counters::Counters(const Subgraph& loop, std::span<const uint64_t> probed, int64_t done)
    : loop_(loop), idiom_(*loop.idiom), done_(done), steady_(idiom_.terms.size(), kForever) {
  const Graph& graph = loop.graph;
  std::vector<Integer> values(graph.size());
  int degree = 1;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!idiom_.IsKnown(id)) continue;
    degree = std::max(degree, idiom_.terms[id].degree);
    if (graph[id].primitive != Primitive::kConstant) continue;
    values[id] = Wrap(graph.scalars()[graph[id].slot], DTypeOf(id));
  }
  for (size_t i = 0; i < probed.size(); ++i) {
    values[idiom_.probed[i]] = Wrap(probed[i], DTypeOf(idiom_.probed[i]));
  }
  for (int iteration = 0; iteration <= degree; ++iteration) {
    Evaluate(values, iteration);
    samples_.push_back(values);
    for (const auto& [node, next, change] : idiom_.variables) values[node] = samples_.back()[next];
  }

  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!idiom_.IsKnown(id) || graph[id].primitive != Primitive::kMap) continue;
    if (idiom_.terms[id].role == Idiom::Role::kTest) steady_[id] = Steadiness(id);
    if (idiom_.terms[id].role == Idiom::Role::kCounter) reach_ = std::min(reach_, ReachOf(id));
  }
}

Line Counters::LineOf(NodeId id) const {
  const Integer half = Modulus(DTypeOf(id)) / 2;
  const Integer step = samples_[1][id] - samples_[0][id];
  return {samples_[0][id], ((step + half) & (2 * half - 1)) - half};
}

// By Newton's forward differences, which need no division, and so hold where integers wrap.
std::vector<Integer> Counters::At(int64_t iteration) const {
  std::vector<Integer> values = samples_[0];
  for (const auto& [node, next, change] : idiom_.variables) {
    if (change != Idiom::Change::kCount) continue;
    const int degree = idiom_.terms[node].degree;
    absl::InlinedVector<uint64_t, 8> differences;
    for (int i = 0; i <= degree; ++i) differences.push_back(LowBits(samples_[i][node]));
    uint64_t total = 0;
    for (int order = 0; order <= degree; ++order) {
      total += Binomial(iteration, order) * differences[order];
      const auto rest = std::span(differences).subspan(order);
      std::adjacent_difference(rest.begin(), rest.end(), rest.begin());
    }
    values[node] = Wrap(total, DTypeOf(node));
  }
  Evaluate(values, iteration);
  return values;
}

void Counters::Evaluate(std::vector<Integer>& values, int64_t iteration) const {
  for (NodeId id = 0; id < std::ssize(values); ++id) {
    const Idiom::Term& term = idiom_.terms[id];
    const Node& node = loop_.graph[id];
    if (!term.followed || term.role == Idiom::Role::kFixed) continue;
    if (node.primitive == Primitive::kConstant) {
      const Integer number = Integer(done_) + iteration;
      values[id] = loop_.loop->reverse ? loop_.loop->count - 1 - number : number;
    } else if (node.primitive == Primitive::kMap) {
      const auto input = [&](size_t i) { return values[term.inputs[i % term.inputs.size()]]; };
      values[id] = Wrap(ApplyToIntegers(node.op, input(0), input(1), input(2)), DTypeOf(id));
    }
  }
}

int64_t Counters::ReachOf(NodeId counter) const {
  const auto& inputs = idiom_.terms[counter].inputs;
  const Integer last = samples_[0][inputs.back()];
  switch (loop_.graph[counter].op) {
    case ScalarOp::kCast:
      return SizeOf(DTypeOf(counter)) > SizeOf(DTypeOf(inputs[0])) ? Unwrapped(inputs[0])
                                                                   : kForever;
    case ScalarOp::kCheckIndex: {
      const Line index = LineOf(inputs[0]);
      return IterationsWithin(index, index.first < 0 ? Interval{-last, -1} : Interval{0, last - 1});
    }
    case ScalarOp::kRemainder: {
      const Line rest = {samples_[0][counter], LineOf(inputs[0]).step};
      return std::min(Unwrapped(inputs[0]), IterationsWithin(rest, {0, last - 1}));
    }
    case ScalarOp::kMinimum:
    case ScalarOp::kMaximum:
      return KeepsOrder(inputs[0], inputs[1], 0);
    case ScalarOp::kSelect:
      return steady_[inputs[0]];
    default:
      return kForever;
  }
}

int64_t Counters::Steadiness(NodeId test) const {
  const auto& inputs = idiom_.terms[test].inputs;
  if (DTypeOf(inputs[0]) == ir::DType::kBool) {
    return std::min(steady_[inputs.front()], steady_[inputs.back()]);
  }
  const ScalarOp op = loop_.graph[test].op;
  if (op == ScalarOp::kEqual || op == ScalarOp::kNotEqual) {
    return KeepsEquality(inputs[0], inputs[1]);
  }
  return KeepsOrder(inputs[0], inputs[1], op == ScalarOp::kLess ? 1 : 0);
}

int64_t Counters::Unwrapped(NodeId id) const {
  return IterationsWithin(LineOf(id), RangeOf(DTypeOf(id)));
}

// For how long `left + gap <= right` stays as it is.
int64_t Counters::KeepsOrder(NodeId left, NodeId right, int gap) const {
  const Line a = LineOf(left);
  const Line b = LineOf(right);
  const Interval lefts = Orbit(a, DTypeOf(left));
  const Interval rights = Orbit(b, DTypeOf(right));
  if (lefts.greatest + gap <= rights.least || lefts.least + gap > rights.greatest) return kForever;
  const Line slack = {b.first - a.first - gap, b.step - a.step};
  const Integer far = Modulus(DTypeOf(left));
  const Interval side = slack.first >= 0 ? Interval{0, far} : Interval{-far, -1};
  return std::min({Unwrapped(left), Unwrapped(right), IterationsWithin(slack, side)});
}

// Solves distance = speed * iterations, modulo the dtype's range.
int64_t Counters::KeepsEquality(NodeId left, NodeId right) const {
  const Integer modulus = Modulus(DTypeOf(left));
  const uint64_t distance = LowBits((LineOf(right).first - LineOf(left).first) & (modulus - 1));
  const uint64_t speed = LowBits((LineOf(left).step - LineOf(right).step) & (modulus - 1));
  if (speed == 0) return kForever;
  if (distance == 0) return 1;
  const int twos = std::countr_zero(speed);
  if (std::countr_zero(distance) < twos) return kForever;
  return Finite(Integer((distance >> twos) * InverseOf(speed >> twos)) & ((modulus >> twos) - 1));
}

}  // namespace tensord::graph
