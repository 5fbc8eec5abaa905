#include "server/graph/complex.h"

#include "kernels/ir/check.h"
#include "server/graph/compute.h"
#include "server/graph/error.h"

namespace tensord::graph {
namespace {

using ir::ReduceOp;
using ir::ScalarOp;

struct Parts {
  explicit Parts(Value x) : re(Real(x)), im(Imag(x)) {}

  Value re;
  Value im;
};

// Smith's method: scaling by the divisor's larger part keeps its square from overflowing.
Value Divide(const Parts& a, const Parts& b) {
  const Value wide = LessEqual(Abs(b.im), Abs(b.re));
  const Value larger = Select(wide, b.re, b.im);
  const Value smaller = Select(wide, b.im, b.re);
  const Value zero = Like(larger, 0.0);
  const Value by_zero = wide & Equal(larger, zero);
  const Value ratio = smaller / larger;
  const Value scale = Select(by_zero, zero, larger + smaller * ratio);
  const Value re = Select(wide, a.re + a.im * ratio, a.re * ratio + a.im);
  const Value im = Select(wide, a.im - a.re * ratio, a.im * ratio - a.re);
  return Complex(Select(by_zero, a.re, re) / scale, Select(by_zero, a.im, im) / scale);
}

// The products of neighbours, scanned in turn, give every second result: linear work, in a
// logarithmic number of kernels.
Value PairwiseProducts(Value x, int axis) {
  if (x.shape()[axis] <= 1) return x;
  const int64_t pairs = x.shape()[axis] / 2;
  const int64_t rest = (x.shape()[axis] - 1) / 2;
  const Region odd = Along(x, axis, 1, pairs, 2);
  const Region even = Along(x, axis, 2, rest, 2);
  const Value at_odd = PairwiseProducts(SliceAxis(x, axis, 0, pairs, 2) * Slice(x, odd), axis);
  const Value at_even = SliceAxis(at_odd, axis, 0, rest) * Slice(x, even);
  return Update(Update(x, at_odd, odd), at_even, even);
}

// A product of later factors may overflow where no running product does. Wider parts make that
// rare, and it never spoils the zero that follows a factor of 0.
Value RunningProduct(Value x, int axis) {
  const Value product = PairwiseProducts(Cast(x, ir::DType::kComplex128), axis);
  const auto so_far = [&](Value holds) {
    return Cast(Scan(ReduceOp::kSum, Cast(holds, ir::DType::kInt64), axis), ir::DType::kBool);
  };
  const Value is_zero = so_far(Equal(x, Like(x, 0.0))) & ~so_far(IsNan(x - x));
  return Cast(Select(is_zero & IsNan(product), Like(product, 0.0), product), x.dtype());
}

}  // namespace

Value ComplexCast(Value x, ir::DType dtype) {
  if (dtype == ir::DType::kBool) return NotEqual(x, Like(x, 0.0));
  if (!ir::IsComplex(dtype)) {
    Reject(ErrorKind::kType,
           "cannot cast {} to {}, which has no imaginary parts; take real(x) first",
           ir::ToString(x.type()), Name(dtype));
  }
  const Value real = Cast(Real(x), PartOf(dtype));
  return Complex(real, ir::IsComplex(x.dtype()) ? Cast(Imag(x), real.dtype()) : Like(real, 0.0));
}

Value ComplexMap(ScalarOp op, std::initializer_list<Value> operands) {
  const Value first = *operands.begin();
  const Value last = *std::rbegin(operands);
  // Before they are taken apart, since a kernel would end at the broadcast of a part.
  const ir::Shape shape = BroadcastShapes(first.shape(), last.shape());
  const Parts a(Broadcast(first, shape));
  if (op == ScalarOp::kNegate) return Complex(-a.re, -a.im);
  if (op == ScalarOp::kAbs) return Map(ScalarOp::kHypot, {a.re, a.im});
  const Parts b(Broadcast(last, shape));
  switch (op) {
    case ScalarOp::kMultiply:
      return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
    case ScalarOp::kDivide:
      return Divide(a, b);
    case ScalarOp::kEqual:
      return Equal(a.re, b.re) & Equal(a.im, b.im);
    case ScalarOp::kNotEqual:
      return NotEqual(a.re, b.re) | NotEqual(a.im, b.im);
    case ScalarOp::kAdd:
    case ScalarOp::kSubtract:
      return Complex(Map(op, {a.re, b.re}), Map(op, {a.im, b.im}));
    default:
      Reject(ErrorKind::kType, "does not take complex numbers");
  }
}

Value ComplexReduce(ReduceOp reduction, Value x, const ir::Dims& axes) {
  if (reduction == ReduceOp::kSum) {
    return Complex(Reduce(reduction, Real(x), axes), Reduce(reduction, Imag(x), axes));
  }
  TENSORD_CHECK(reduction == ReduceOp::kProduct);
  for (const int64_t axis : axes) {
    const int64_t side = x.shape()[axis];
    x = side > 0 ? SliceAxis(Scan(reduction, x, axis), axis, side - 1, 1)
                 : Constant(x.graph(), 1.0, x.dtype(), WithSide(x.shape(), axis, 1));
  }
  return x;
}

Value ComplexScan(ReduceOp reduction, Value x, int axis) {
  if (reduction == ReduceOp::kProduct) return RunningProduct(x, axis);
  return Complex(Scan(reduction, Real(x), axis), Scan(reduction, Imag(x), axis));
}

Value ComplexMatmul(Value left, Value right) {
  const Parts a(left);
  const Parts b(right);
  return Complex(Matmul(a.re, b.re) - Matmul(a.im, b.im), Matmul(a.re, b.im) + Matmul(a.im, b.re));
}

}  // namespace tensord::graph
