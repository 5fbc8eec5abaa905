// All is in float64, as the products themselves are.
#include "server/graph/product_gradients.h"

#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

// Each entry moves one place on, and the first becomes 1.
Value Delayed(Value x, int axis) {
  const Value one = Constant(x.graph(), 1.0, x.dtype(), WithSide(x.shape(), axis, 1));
  return Concat(Values{one, SliceAxis(x, axis, 0, x.shape()[axis] - 1)}, axis);
}

Value ProductOfEarlier(Value x, int axis) {
  return Scan(ir::ReduceOp::kProduct, Delayed(x, axis), axis);
}

// A factor of 0 wins over an overflow among the others.
Value Times(Value a, Value b) {
  const Value zero = Like(a, 0.0);
  const Value product = a * b;
  return Select(IsNan(product) & (Equal(a, zero) | Equal(b, zero)), zero, product);
}

// t[i] = terms[i] + factors[i] * t[i - 1]. Two steps are one of the same form, so half as many give
// every second result: linear work, in a logarithmic number of kernels.
Value Recurrence(Value terms, Value factors, int axis) {
  const int64_t side = terms.shape()[axis];
  if (side <= 1) return terms;
  const Region before_odd = Along(terms, axis, 0, side / 2, 2);
  const Region odd = Along(terms, axis, 1, side / 2, 2);
  const Region even = Along(terms, axis, 2, (side - 1) / 2, 2);
  const Value at_odd =
      Recurrence(Slice(terms, odd) + Times(Slice(factors, odd), Slice(terms, before_odd)),
                 Times(Slice(factors, odd), Slice(factors, before_odd)), axis);
  const Value at_even =
      Slice(terms, even) + Times(Slice(factors, even), SliceAxis(at_odd, axis, 0, (side - 1) / 2));
  return Update(Update(terms, at_odd, odd), at_even, even);
}

}  // namespace

Value ProductOfOthers(Value x, int axis) {
  if (x.type().size() == 0) return x;
  const Value wide = Cast(x, ir::DType::kFloat64);
  const Value later = Reverse(ProductOfEarlier(Reverse(wide, axis), axis), axis);
  return Cast(Times(ProductOfEarlier(wide, axis), later), x.dtype());
}

Value RunningProductGradient(Value x, Value g, int axis) {
  const Value wide = Cast(x, ir::DType::kFloat64);
  // For each running product, through itself and through all that follow it.
  const Value whole =
      Recurrence(Reverse(Cast(g, wide.dtype()), axis), Delayed(Reverse(wide, axis), axis), axis);
  return Times(ProductOfEarlier(wide, axis), Reverse(whole, axis));
}

}  // namespace tensord::graph
