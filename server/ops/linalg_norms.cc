// Norms of vectors and matrices.
#include <algorithm>
#include <cmath>

#include "server/graph/derivatives.h"
#include "server/ops/linalg.h"

namespace tensord::ops {
namespace {

// In float64, where the square of a float32 neither overflows nor vanishes.
Value Precise(Value x) {
  return Cast(x, ir::IsComplex(x.dtype()) ? DType::kComplex128 : DType::kFloat64);
}

Value Sum(Value x, const ir::Dims& axes) { return Reduce(ReduceOp::kSum, x, axes); }

// Of magnitudes, so the greatest of none is 0.
Value Extreme(bool greatest, Value x, const ir::Dims& axes) {
  if (!greatest) return Reduce(ReduceOp::kMin, x, axes);
  return x.type().size() == 0 ? Sum(x, axes) : Reduce(ReduceOp::kMax, x, axes);
}

Value Euclidean(Value x, const ir::Dims& axes) {
  x = Precise(x);
  const Value square = Real(x) * Real(x);
  return RootOfSquares(Sum(ir::IsComplex(x.dtype()) ? square + Imag(x) * Imag(x) : square, axes));
}

Value VectorNormOf(Value x, const ir::Dims& axes, double order) {
  if (std::isinf(order)) return Extreme(order > 0, Abs(x), axes);
  if (order == 0) return Sum(Cast(Cast(x, DType::kBool), DType::kInt64), axes);
  if (order == 1) return Sum(Abs(x), axes);
  if (order == 2) return Euclidean(x, axes);
  const auto raised = [](Value base, double exponent) {
    return Map(ScalarOp::kPower, {base, Like(base, exponent)});
  };
  return raised(Sum(raised(Abs(Precise(x)), order), axes), 1 / order);
}

Values VectorNorm(Call& call) {
  const DType dtype = QuotientDType(call.dtype());
  const Value x = Widen(call.Input("x", dtype));
  const ir::Dims axes = call.Axes("axis", x);
  const Value norm = Cast(VectorNormOf(x, axes, call.Float("ord")), PartOf(dtype));
  if (call.Bool("keepdims")) return {norm};
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x.shape()[axis]);
  }
  return {Reshape(norm, shape)};
}

Value MatrixNormOf(Value x, std::string_view order) {
  const int down = x.rank() - 2;
  const int across = down + 1;
  const bool greatest = !order.starts_with('-');
  if (order == "fro") return Euclidean(x, {down, across});
  if (order == "nuc") return Sum(SingularValues(x), {down});
  if (order.ends_with('2')) return Extreme(greatest, SingularValues(x), {down});
  if (order.ends_with('1')) return Extreme(greatest, Sum(Abs(x), {down}), {across});
  return Extreme(greatest, Sum(Abs(x), {across}), {down});
}

Values MatrixNorm(Call& call) {
  const DType dtype = QuotientDType(call.dtype());
  const Value x = Widen(RequireMatrices(call.Input("x", dtype)));
  const Value norm = Cast(MatrixNormOf(x, call.Choice("ord")), PartOf(dtype));
  return {Reshape(norm, Stacked(x, call.Bool("keepdims") ? Shape{1, 1} : Shape{}))};
}

constexpr Op kOps[] = {
    {"vector_norm(x: any, axis: ints = none, keepdims: bool = false, ord: float = 2.0)",
     "sum(abs(x) ** ord) ** (1 / ord) over the axes, or over all. An infinite ord gives the "
     "greatest or least magnitude, and 0 counts what is not zero.",
     ShapeRule::kAsk, VectorNorm},
    {"matrix_norm(x: any, keepdims: bool = false, ord: fro|nuc|1|2|inf|-1|-2|-inf = fro)",
     "The Frobenius or nuclear norm of each matrix, or its greatest column sum (1), singular value "
     "(2) or row sum (inf). A negative ord takes the least.",
     ShapeRule::kAsk, MatrixNorm},
};

}  // namespace

std::span<const Op> NormOps() { return kOps; }

}  // namespace tensord::ops
