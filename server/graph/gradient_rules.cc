// The gradient of each primitive.
#include <numbers>

#include "server/graph/backward.h"
#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

using ir::ReduceOp;
using ir::ScalarOp;

Value InputOf(Value x, size_t position) { return {x.graph(), x.node().inputs[position]}; }

// For y = op(x).
Value UnaryGradient(Value x, Value y, Value g) {
  const auto number = [&](double value) { return Like(x, value); };
  const Value one = number(1);
  // clang-format off
  switch (y.node().op) {
    using enum ScalarOp;
    case kNegate: return -g;
    case kAbs: return Select(Equal(x, number(0)), number(0), Select(Less(x, number(0)), -g, g));
    case kExp: return g * y;
    case kExpm1: return g * Exp(x);
    case kLog: return g / x;
    case kLog1p: return g / (one + x);
    case kLog2: return g / (x * number(std::numbers::ln2));
    case kLog10: return g / (x * number(std::numbers::ln10));
    case kSqrt: return g / (y + y);
    case kSin: return g * Map(kCos, {x});
    case kCos: return -(g * Map(kSin, {x}));
    case kTan: return g * (one + y * y);
    case kSinh: return g * Map(kCosh, {x});
    case kCosh: return g * Map(kSinh, {x});
    case kTanh: return g * (one - y * y);
    case kAsin: return g / Sqrt((one - x) * (one + x));
    case kAcos: return -g / Sqrt((one - x) * (one + x));
    case kAtan: return g / (one + x * x);
    case kAsinh: return g / Map(kHypot, {x, one});
    case kAcosh: return g / (Sqrt(x - one) * Sqrt(x + one));
    case kAtanh: return g / ((one - x) * (one + x));
    case kErf: return g * number(2 * std::numbers::inv_sqrtpi) * Exp(-(x * x));
    default: RejectGradient();
  }
  // clang-format on
}

// For y = op(a, b).
Values BinaryGradients(Value a, Value b, Value y, Value g) {
  const Value zero = Like(g, 0.0);
  // clang-format off
  switch (y.node().op) {
    using enum ScalarOp;
    case kComplex: return {Real(g), Imag(g)};
    case kAdd: return {g, g};
    case kSubtract: return {g, -g};
    case kMultiply: return {g * b, g * a};
    case kDivide: return {g / b, -(g / b) * y};
    case kRemainder: return {g, -g * Map(kFloorDivide, {a, b})};
    case kPower: return {g * b * Map(kPower, {a, b - Like(b, 1.0)}), g * y * Log(a)};
    case kAtan2: return {g * b / (a * a + b * b), -g * a / (a * a + b * b)};
    case kHypot: return {g * a / y, g * b / y};
    case kMaximum:
    case kMinimum: {
      const Value share = Select(Equal(a, b), g * Like(g, 0.5), g);
      return {Select(Equal(a, y), share, zero), Select(Equal(b, y), share, zero)};
    }
    default: RejectGradient();
  }
  // clang-format on
}

Values MapGradients(Value y, Value g) {
  const Value x = InputOf(y, 0);
  switch (y.node().op) {
    using enum ScalarOp;
    case kCast:
    case kReal:
      return {g};
    case kImag:
      return {Complex(Like(g, 0.0), g)};
    case kFloor:
    case kCeil:
    case kTrunc:
    case kRound:
    case kFloorDivide:
      return {};
    case kSelect:
      return {g, Select(x, g, Like(g, 0.0)), Select(x, Like(g, 0.0), g)};
    case kBitcast:
      RejectGradient();
    default:
      if (y.node().inputs.size() == 1) return {UnaryGradient(x, y, g)};
      return BinaryGradients(x, InputOf(y, 1), y, g);
  }
}

Value ReduceGradient(Value x, Value y, Value g) {
  if (y.node().reduction == ReduceOp::kSum) return g;
  if (y.node().reduction == ReduceOp::kProduct) RejectGradient();
  const Value is_extreme = Cast(Equal(x, y), x.dtype());
  return is_extreme * (g / Reduce(ReduceOp::kSum, is_extreme, y.node().dims));
}

Value Flip(Value x, int axis) {
  return SliceAxis(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
}

Value Transposed(Value matrices) {
  return SwapAxes(matrices, matrices.rank() - 2, matrices.rank() - 1);
}

Values InputGradients(Value y, Value g) {
  const Node& node = y.node();
  const Value x = InputOf(y, 0);
  switch (node.primitive) {
    case Primitive::kReshape:
      return {Reshape(g, x.shape())};
    case Primitive::kTranspose: {
      ir::Dims order(node.dims.size());
      for (int axis = 0; axis < y.rank(); ++axis) order[node.dims[axis]] = axis;
      return {Transpose(g, order)};
    }
    case Primitive::kBroadcast:
    case Primitive::kTransfer:
      return {g};
    case Primitive::kMap:
      return MapGradients(y, g);
    case Primitive::kReduce:
      return {ReduceGradient(x, y, g)};
    case Primitive::kMatmul:
      return {Matmul(g, Transposed(InputOf(y, 1))), Matmul(Transposed(x), g)};
    case Primitive::kScan:
      if (node.reduction != ReduceOp::kSum) RejectGradient();
      return {Flip(Scan(ReduceOp::kSum, Flip(g, node.dims[0]), node.dims[0]), node.dims[0])};
    case Primitive::kConcat: {
      Values parts;
      int64_t start = 0;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const int64_t side = InputOf(y, i).shape()[node.dims[0]];
        parts.push_back(SliceAxis(g, node.dims[0], std::exchange(start, start + side), side));
      }
      return parts;
    }
    default:
      RejectGradient();
  }
}

// In place, so that n slices of a tensor cost their own size and not n times its.
void PullBackSlice(Backward& backward, Value y, Value g) {
  const Value x = InputOf(y, 0);
  const Window window = WindowOf(y);
  const std::optional<Value> total = backward.TakeIfAny(x);
  backward.Add(x, total ? Update(*total, Slice(*total, window) + g, window)
                        : Update(ZerosLike(x), g, window));
}

void PullBackUpdate(Backward& backward, Value y, Value g) {
  const Window window = WindowOf(y);
  const Value part = Slice(g, window);
  if (part.shape() == g.shape() || !backward.Wants(InputOf(y, 0))) {
    return backward.Add(InputOf(y, 1), part);
  }
  // The copy lets the rest be cleared in place.
  backward.Add(InputOf(y, 1), Copy(part));
  backward.Add(InputOf(y, 0), Update(g, Like(g, 0.0), window));
}

}  // namespace

void PullBack(Backward& backward, Value x, Value gradient) {
  if (x.node().primitive == Primitive::kSlice) return PullBackSlice(backward, x, gradient);
  if (x.node().primitive == Primitive::kUpdate) return PullBackUpdate(backward, x, gradient);
  const Values gradients = InputGradients(x, gradient);
  for (size_t i = 0; i < gradients.size(); ++i) backward.Add(InputOf(x, i), gradients[i]);
}

}  // namespace tensord::graph
