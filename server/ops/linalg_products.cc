// Products of vectors, matrices and tensors, and the parts of a matrix.
#include <algorithm>
#include <numeric>
#include <optional>

#include "server/ops/linalg.h"

namespace tensord::ops {
namespace {

Values MatrixProduct(Call& call) {
  const Value x1 = call.Input("x1");
  const Value x2 = call.Input("x2");
  if (x1.rank() == 0 || x2.rank() == 0) {
    Reject(ErrorKind::kValue, "cannot multiply {} by {}: each needs at least one axis",
           ToString(x1.type()), ToString(x2.type()));
  }
  const int64_t depth = x1.shape().back();
  if (x2.shape()[std::max(x2.rank() - 2, 0)] != depth) {
    Reject(ErrorKind::kValue,
           "cannot multiply {} by {}: the left has {} columns, so the right needs {} rows",
           ToString(x1.type()), ToString(x2.type()), depth, depth);
  }
  // A vector is a matrix with a side of 1, which the result then drops.
  const Value product = Matmul(x1.rank() == 1 ? Reshape(x1, {1, depth}) : x1,
                               x2.rank() == 1 ? Reshape(x2, {depth, 1}) : x2);
  Shape shape = product.shape();
  if (x1.rank() == 1) shape.erase(shape.end() - 2);
  if (x2.rank() == 1) shape.pop_back();
  return {Reshape(product, shape)};
}

// An operand of tensordot.
class Factor {
 public:
  Factor(Value x, const ir::Dims& summed) : x_(x), summed_(summed) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (std::ranges::count(summed, axis) == 0) kept_.push_back(axis);
    }
  }

  Shape summed_sides() const { return Sides(summed_); }
  Shape kept_sides() const { return Sides(kept_); }

  Value AsLeft() const { return AsMatrix(kept_, summed_); }
  Value AsRight() const { return AsMatrix(summed_, kept_); }

 private:
  Shape Sides(ir::Dims axes) const {
    for (int64_t& axis : axes) axis = x_.shape()[axis];
    return axes;
  }

  Value AsMatrix(const ir::Dims& rows, const ir::Dims& columns) const {
    return Reshape(Transpose(x_, Splice(columns, 0, 0, rows)),
                   {ir::ElementCount(Sides(rows)), ir::ElementCount(Sides(columns))});
  }

  Value x_;
  ir::Dims summed_;
  ir::Dims kept_;
};

std::pair<Factor, Factor> Factors(Call& call, Value x1, Value x2) {
  if (call.Has("axes1") != call.Has("axes2")) {
    Reject(ErrorKind::kType, "takes axes1 and axes2 together, or neither");
  }
  if (call.Has("axes1")) return {{x1, call.Axes("axes1", x1)}, {x2, call.Axes("axes2", x2)}};

  const int64_t count = call.Int("axes");
  if (const int most = std::min(x1.rank(), x2.rank()); count < 0 || count > most) {
    Reject(ErrorKind::kValue, "axes must be from 0 to {} for {} and {}, but is {}", most,
           ToString(x1.type()), ToString(x2.type()), count);
  }
  ir::Dims last(count);
  ir::Dims first(count);
  std::iota(last.begin(), last.end(), x1.rank() - count);
  std::iota(first.begin(), first.end(), 0);
  return {{x1, last}, {x2, first}};
}

Values TensorDot(Call& call) {
  const Value x1 = call.Input("x1");
  const Value x2 = call.Input("x2");
  const auto [left, right] = Factors(call, x1, x2);
  if (left.summed_sides() != right.summed_sides()) {
    Reject(ErrorKind::kValue, "cannot sum the sides {} of {} against the sides {} of {}",
           ToString(left.summed_sides()), ToString(x1.type()), ToString(right.summed_sides()),
           ToString(x2.type()));
  }
  return {Reshape(Matmul(left.AsLeft(), right.AsRight()),
                  Splice(right.kept_sides(), 0, 0, left.kept_sides()))};
}

// An operand, with `axis` last.
Value Vectors(Call& call, std::string_view name) {
  const Value x = call.Input(name);
  return MoveAxis(x, call.Axis("axis", x), x.rank() - 1);
}

Values VecDot(Call& call) {
  const Value x1 = Vectors(call, "x1");
  const Value x2 = Vectors(call, "x2");
  if (Columns(x1) != Columns(x2)) {
    Reject(ErrorKind::kValue, "the vectors on axis {} have {} and {} elements, which must be equal",
           call.Int("axis"), Columns(x1), Columns(x2));
  }
  const Shape shape = graph::BroadcastShapes(x1.shape(), x2.shape());
  const Value terms = Conj(Widen(Broadcast(x1, shape))) * Widen(Broadcast(x2, shape));
  const int last = terms.rank() - 1;
  const Value sum = Cast(Reduce(ReduceOp::kSum, terms, {last}), call.dtype());
  return {Reshape(sum, Splice(shape, last, 1, {}))};
}

Values Cross(Call& call) {
  const Value x1 = Vectors(call, "x1");
  const Value x2 = Vectors(call, "x2");
  if (Columns(x1) != 3 || Columns(x2) != 3) {
    Reject(ErrorKind::kValue, "the vectors on axis {} have {} and {} elements, but both need 3",
           call.Int("axis"), Columns(x1), Columns(x2));
  }
  const auto at = [](Value x, int i) { return SliceAxis(x, x.rank() - 1, i % 3, 1); };
  Values parts;
  for (int i = 0; i < 3; ++i) {
    parts.push_back(at(x1, i + 1) * at(x2, i + 2) - at(x1, i + 2) * at(x2, i + 1));
  }
  const int last = parts[0].rank() - 1;
  const Value product = graph::Concat(parts, last);
  return {MoveAxis(product, last, call.Axis("axis", product))};
}

Values Outer(Call& call) {
  const Value x1 = call.Input("x1");
  const Value x2 = call.Input("x2");
  if (x1.rank() != 1 || x2.rank() != 1) {
    Reject(ErrorKind::kValue, "needs two vectors, but got {} and {}", ToString(x1.type()),
           ToString(x2.type()));
  }
  return {Reshape(x1, {Columns(x1), 1}) * x2};
}

Values MatrixPower(Call& call) {
  const int64_t n = call.Int("n");
  const DType dtype = n < 0 ? QuotientDType(call.dtype()) : call.dtype();
  const Value x = RequireSquare(call.Input("x", dtype));
  if (n == 0) {
    const Value ones = Equal(IotaAlong(x, x.rank() - 2), IotaAlong(x, x.rank() - 1));
    return {Broadcast(Cast(ones, dtype), x.shape())};
  }
  Value square = n < 0 ? Inverse(Widen(x)) : Widen(x);
  std::optional<Value> power;
  for (auto bits = n < 0 ? -static_cast<uint64_t>(n) : n; bits != 0; bits /= 2) {
    if (bits % 2 == 1) power = power ? Matmul(*power, square) : square;
    if (bits > 1) square = Matmul(square, square);
  }
  return {Cast(*power, dtype)};
}

// As a column of each matrix.
Value DiagonalOf(Value x, int64_t offset) {
  const int down = RequireMatrices(x).rank() - 2;
  const int across = down + 1;
  offset = std::clamp(offset, -Rows(x), Columns(x));
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  const int64_t size = std::min(Rows(x) - row, Columns(x) - column);
  const Value square = SliceAxis(SliceAxis(x, down, row, size), across, column, size);
  return Gather(square, IotaAlong(square, down), across);
}

Values Diagonal(Call& call) {
  const Value column = DiagonalOf(call.Input("x"), call.Int("offset"));
  return {Reshape(column, Stacked(column, {Rows(column)}))};
}

Values Trace(Call& call) {
  const Value column = DiagonalOf(call.Input("x"), call.Int("offset"));
  const Value terms = Cast(column, Terms(call).dtype());
  return {Reshape(Reduce(ReduceOp::kSum, terms, {terms.rank() - 2}), Stacked(terms, {}))};
}

constexpr Op kOps[] = {
    {"matmul(x1: numeric, x2: numeric)",
     "The matrix product over the last two axes; the others broadcast. 16-bit floats add up in "
     "float32.",
     ShapeRule::kMatmul, MatrixProduct},
    {"tensordot(x1: numeric, x2: numeric, axes: int = 2, axes1: ints = none, axes2: ints = none)",
     "Sums products over the last `axes` axes of x1 and as many first ones of x2, or else over the "
     "pairs that axes1 and axes2 name.",
     ShapeRule::kAsk, TensorDot},
    {"vecdot(x1: numeric, x2: numeric, axis: int = -1)",
     "The sum of conj(x1) * x2 along axis; the other axes broadcast.", ShapeRule::kAsk, VecDot},
    {"cross(x1: numeric, x2: numeric, axis: int = -1)",
     "The cross product of the 3-element vectors along axis; the other axes broadcast.",
     ShapeRule::kAsk, Cross},
    {"outer(x1: numeric, x2: numeric)", "The matrix of x1[i] * x2[j], for two vectors.",
     ShapeRule::kAsk, Outer},
    {"matrix_power(x: numeric, n: int)",
     "Each square matrix to the power n. A negative n inverts it first, which makes integers "
     "float64.",
     ShapeRule::kAsk, MatrixPower},
    {"matrix_transpose(x: any)", "Swaps the last two axes.", ShapeRule::kAsk,
     [](Call& call) -> Values { return {Transposed(RequireMatrices(call.Input("x")))}; }},
    {"diagonal(x: any, offset: int = 0)",
     "A diagonal of each matrix: above the main one for a positive offset, below for a negative.",
     ShapeRule::kAsk, Diagonal},
    {"trace(x: any, offset: int = 0, dtype: dtype = none)",
     "The sum of a diagonal of each matrix. Integers add up as 64 bits unless dtype is given.",
     ShapeRule::kAsk, Trace},
};

}  // namespace

std::span<const Op> ProductOps() { return kOps; }

}  // namespace tensord::ops
