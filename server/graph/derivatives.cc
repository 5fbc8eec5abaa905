#include "server/graph/derivatives.h"

#include <numbers>

#include "server/graph/backward.h"
#include "server/graph/compute.h"
#include "server/graph/gradient.h"

namespace tensord::graph {
namespace {

using ir::ScalarOp;

Value IsZero(Value x) { return Equal(x, Like(x, 0.0)); }
Value ZeroWhere(Value condition, Value x) { return Select(condition, Like(x, 0.0), x); }

// x / size, or 0 where size is. It never divides by 0, which would put NaN in its own gradient.
Value OverSize(Value x, Value size) {
  return ZeroWhere(IsZero(size), x / Select(IsZero(size), Like(size, 1.0), size));
}

Value FunctionGradient(Value g, Value y, ScalarOp op, Value x, Evaluate evaluate) {
  const auto number = [&](double value) { return Like(x, value); };
  const auto root = [&](Value square) { return evaluate(ScalarOp::kSqrt, {square}); };
  const Value one = number(1);
  // clang-format off
  switch (op) {
    using enum ScalarOp;
    case kExp: return g * y;
    case kExpm1: return g * evaluate(kExp, {x});
    case kLog: return g / x;
    case kLog1p: return g / (one + x);
    case kLog2: return g / (x * number(std::numbers::ln2));
    case kLog10: return g / (x * number(std::numbers::ln10));
    case kSqrt: return g / (y + y);
    case kSin: return g * evaluate(kCos, {x});
    case kCos: return -(g * evaluate(kSin, {x}));
    case kTan: return g * (one + y * y);
    case kSinh: return g * evaluate(kCosh, {x});
    case kCosh: return g * evaluate(kSinh, {x});
    case kTanh: return g * (one - y * y);
    case kAsin: return g / root((one - x) * (one + x));
    case kAcos: return -g / root((one - x) * (one + x));
    case kAtan: return g / (one + x * x);
    case kAsinh: return g / (IsFloating(x.dtype()) ? Map(kHypot, {x, one}) : root(one + x * x));
    case kAcosh: return g / (root(x - one) * root(x + one));
    case kAtanh: return g / ((one - x) * (one + x));
    case kErf: return g * number(2 * std::numbers::inv_sqrtpi) * Exp(-(x * x));
    default: RejectGradient();
  }
  // clang-format on
}

// At a base of 0 the general formulas would multiply 0 by an infinity.
Value PowerGradient(Value g, Value y, Value base, Value exponent, size_t input, Evaluate evaluate) {
  const Value one = Like(base, 1.0);
  if (input == 0) {
    const Value lower = ZeroWhere(IsZero(base) & IsZero(exponent), exponent - one);
    return g * (exponent * evaluate(ScalarOp::kPower, {base, lower}));
  }
  const Value flat = IsZero(base) & LessEqual(Like(Real(base), 0.0), Real(exponent));
  return g * (y * evaluate(ScalarOp::kLog, {Select(flat, one, base)}));
}

// For one input of y = op(a, b).
Value BinaryGradient(Value g, Value y, Value a, Value b, size_t input) {
  const bool first = input == 0;
  const Value own = first ? a : b;
  const Value other = first ? b : a;
  switch (y.node().op) {
    using enum ScalarOp;
    case kAdd:
      return g;
    case kSubtract:
      return first ? g : -g;
    case kMultiply:
      return g * other;
    case kDivide:
      return first ? g / b : -(g / b) * y;
    case kRemainder:
      return first ? g : -g * Map(kFloorDivide, {a, b});
    case kPower:
      return PowerGradient(g, y, a, b, input, Map);
    case kHypot:
      return ZeroWhere(IsZero(y), g * OverSize(own, y));
    case kAtan2: {
      const Value radius = Map(kHypot, {a, b});
      return g * OverSize(OverSize(first ? b : -a, radius), radius);
    }
    case kMaximum:
    case kMinimum:
      return ZeroWhere(y.node().op == kMaximum ? Less(own, other) : Less(other, own),
                       Select(Equal(a, b), g * Like(g, 0.5), g));
    default:
      RejectGradient();
  }
}

}  // namespace

std::optional<Value> MapGradient(Value y, Value g, size_t input) {
  // A constant takes the shape, so that what is computed from it stays in the kernel.
  Values operands;
  for (const NodeId id : y.node().inputs) operands.push_back(Broadcast({y.graph(), id}, y.shape()));
  const Value x = operands[0];
  switch (y.node().op) {
    using enum ScalarOp;
    case kCast:
    case kReal:
      return g;
    case kImag:
      return Complex(Like(g, 0.0), g);
    case kComplex:
      return input == 0 ? Real(g) : Imag(g);
    case kNegate:
      return -g;
    case kAbs:
      return ZeroWhere(IsZero(x), Select(Less(x, Like(x, 0.0)), -g, g));
    case kFloor:
    case kCeil:
    case kTrunc:
    case kRound:
    case kFloorDivide:
      return std::nullopt;
    case kSelect:
      return input == 1 ? Select(x, g, Like(g, 0.0)) : ZeroWhere(x, g);
    default:
      if (operands.size() == 1) return FunctionGradient(g, y, y.node().op, x, Map);
      return BinaryGradient(g, y, x, operands[1], input);
  }
}

Value TimesDerivative(Value g, Value y, ScalarOp op, std::span<const Value> operands, size_t input,
                      Evaluate evaluate) {
  if (op == ScalarOp::kPower) return PowerGradient(g, y, operands[0], operands[1], input, evaluate);
  return FunctionGradient(g, y, op, operands[0], evaluate);
}

Value RootOfSquares(Value sum) {
  return WithGradient(Sqrt(sum), {sum}, [](const Pullback& pullback) {
    return Values{OverSize(pullback.gradient, pullback.result + pullback.result)};
  });
}

}  // namespace tensord::graph
