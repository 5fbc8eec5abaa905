#include "server/ops/linalg_gradients.h"

#include <algorithm>

#include "server/graph/product_gradients.h"
#include "server/ops/linalg.h"

namespace tensord::ops::gradients {
namespace {

// A rule's matrices, with 16-bit floats widened as the routines have them.
struct Given {
  explicit Given(const Pullback& pullback)
      : x(Widen(pullback.operands[0])), y(Widen(pullback.result)), g(Widen(pullback.gradient)) {}

  Value x;
  Value y;
  Value g;
};

Value Product(Value a, Value b, Value c) { return Matmul(Matmul(a, b), c); }
Value Half(Value x) { return x * Like(x, 0.5); }

// A stack of vectors or of numbers, as matrices of `like`'s dtype that broadcast.
Value AsRow(Value v, Value like) {
  return Reshape(Cast(v, like.dtype()), Splice(v.shape(), v.rank() - 1, 0, {1}));
}
Value AsColumn(Value v, Value like) { return Transposed(AsRow(v, like)); }
Value AsFactor(Value numbers, Value like) {
  return Reshape(Cast(numbers, like.dtype()), Splice(numbers.shape(), numbers.rank(), 0, {1, 1}));
}

Value RowNumber(Value x) { return IotaAlong(x, x.rank() - 2); }
Value ColumnNumber(Value x) { return IotaAlong(x, x.rank() - 1); }
Value OnDiagonal(Value x) { return Equal(RowNumber(x), ColumnNumber(x)); }
Value DiagonalPart(Value x) { return Select(OnDiagonal(x), x, Like(x, 0.0)); }

Value RowsOf(Value x, int64_t start, int64_t end) {
  return SliceAxis(x, x.rank() - 2, start, end - start);
}
Value ColumnsOf(Value x, int64_t start, int64_t end) {
  return SliceAxis(x, x.rank() - 1, start, end - start);
}

// What lies below the diagonal, and half of what lies on it.
Value LowerHalf(Value x) {
  return Select(Less(ColumnNumber(x), RowNumber(x)), x, DiagonalPart(Half(x)));
}

// For the lower triangle, given the gradient for the Hermitian matrix that it stands for.
Value FoldedDown(Value g) { return LowerHalf(g + Adjoint(g)); }

// x[i, j] / (values[j] - values[i]), and 0 on the diagonal.
Value OverGaps(Value x, Value values) {
  const Value gaps = AsRow(values, x) - AsColumn(values, x);
  return Select(OnDiagonal(x), Like(x, 0.0), x / Select(OnDiagonal(x), Like(x, 1.0), gaps));
}

// The first `count` orthonormal columns of q, and their gradient. The others turn no more than they
// must to stay orthogonal to those, and so hand their gradient on.
struct Basis {
  Basis(Value q, Value g, int64_t count)
      : columns(ColumnsOf(q, 0, count)), gradient(ColumnsOf(g, 0, count)) {
    if (count == Columns(q)) return;
    const Value overlap = Matmul(Adjoint(ColumnsOf(g, count, Columns(q))), columns);
    gradient = gradient - Matmul(ColumnsOf(q, count, Columns(q)), overlap);
  }

  Value columns;
  Value gradient;
};

// conj(det(x)) times the adjoint of the inverse, which a singular matrix has too.
Value Cofactors(Value x) {
  const Values usv = Svd(x, false);
  const Value phase = Conj(Determinant(usv[0]) * Determinant(usv[2]));
  const Value others = AsRow(ProductOfOthers(usv[1], usv[1].rank() - 1), x);
  // Through the vectors, its own gradient would fail at equal singular values.
  const auto rule = [](const Pullback& pullback) -> Values {
    const auto [a, c, g] = Given(pullback);
    const Value inverse = Adjoint(Inverse(a));
    const Value trace = Reduce(ReduceOp::kSum, Conj(g) * c, {a.rank() - 2, a.rank() - 1});
    return {trace * inverse - Product(inverse, Adjoint(g), c)};
  };
  return WithGradient(AsFactor(phase, x) * Matmul(usv[0] * others, usv[2]), {x}, rule);
}

// For q @ r, with a square r.
Value TallQrGradient(Value q, Value r, Value gq, Value gr) {
  const Value lower = LowerHalf(Matmul(r, Adjoint(gr)) - Matmul(Adjoint(gq), q));
  return Adjoint(SolveEach(r, Adjoint(gq + Matmul(q, lower + Adjoint(lower)))));
}

Value QrGradient(Value x, const Values& qr, Value gq, Value gr) {
  const int64_t k = std::min(Rows(x), Columns(x));
  const Basis q(qr[0], gq, k);
  const auto square = [k](Value r) { return ColumnsOf(RowsOf(r, 0, k), 0, k); };
  if (k == Columns(x)) return TallQrGradient(q.columns, square(qr[1]), q.gradient, square(gr));
  // The first columns of a wide matrix decide Q, and the rest of R is its adjoint times the others.
  const Value rest = ColumnsOf(gr, k, Columns(x));
  const Value whole = q.gradient + Matmul(ColumnsOf(x, k, Columns(x)), Adjoint(rest));
  const Value first = TallQrGradient(q.columns, square(qr[1]), whole, square(gr));
  return Concat(Values{first, Matmul(q.columns, rest)}, x.rank() - 1);
}

// For u @ diag(s) @ adjoint(v), given the gradient for u.
Value LeftVectorsGradient(Value all_u, Value s, Value all_v, Value g) {
  const auto [u, gu] = Basis(all_u, g, Columns(s));
  const Value inside = Matmul(Adjoint(u), gu);
  const Value skew = inside - Adjoint(inside);
  const Value row = AsRow(s, u);
  Value turn = OverGaps(skew * (row / (row + AsColumn(s, u))), s);
  // The two sides share a change of phase.
  if (ir::IsComplex(u.dtype())) turn = turn + DiagonalPart(skew / (row * Like(row, 4.0)));
  Value left = Matmul(u, turn);
  if (Rows(u) > Columns(u)) left = left + (gu - Matmul(u, inside)) / row;
  return Matmul(left, Adjoint(ColumnsOf(all_v, 0, Columns(s))));
}

// For v @ inner @ inverse(v), given the gradient for `inner`.
Value SimilarityGradient(Value v, Value inner) {
  return SolveEach(Adjoint(v), Matmul(inner, Adjoint(v)));
}

}  // namespace

Values OfCholesky(const Pullback& pullback) {
  const auto as_lower = [&](Value x) { return pullback.parameters[0] != 0 ? Adjoint(x) : x; };
  const Given given(pullback);
  const Value upper = Adjoint(as_lower(given.y));
  const Value half = SolveEach(upper, LowerHalf(Matmul(upper, as_lower(given.g))));
  return {as_lower(FoldedDown(SolveEach(upper, Adjoint(half))))};
}

Values OfInverse(const Pullback& pullback) {
  const Given given(pullback);
  return {-Product(Adjoint(given.y), given.g, Adjoint(given.y))};
}

Values OfSolution(const Pullback& pullback) {
  const auto [a, solution, g] = Given(pullback);
  const Value gb = SolveEach(Adjoint(a), g);
  return {-Matmul(gb, Adjoint(solution)), gb};
}

Values OfDeterminant(const Pullback& pullback) {
  const Given given(pullback);
  return {AsFactor(given.g, given.x) * Cofactors(given.x)};
}

Values OfDeterminantSign(const Pullback& pullback) {
  const auto [x, sign, g] = Given(pullback);
  if (!ir::IsComplex(x.dtype())) return {};
  const Value turn = Imag(g * Conj(sign));
  return {AsFactor(Complex(Like(turn, 0.0), turn), x) * Adjoint(Inverse(x))};
}

Values OfLogDeterminant(const Pullback& pullback) {
  const Given given(pullback);
  return {AsFactor(given.g, given.x) * Adjoint(Inverse(given.x))};
}

Values OfQ(const Pullback& pullback) {
  const Given given(pullback);
  const Values qr = Qr(given.x, pullback.parameters[0] != 0);
  return {QrGradient(given.x, qr, given.g, ZerosLike(qr[1]))};
}

Values OfR(const Pullback& pullback) {
  const Given given(pullback);
  const Values qr = Qr(given.x, pullback.parameters[0] != 0);
  return {QrGradient(given.x, qr, ZerosLike(qr[0]), given.g)};
}

Values OfU(const Pullback& pullback) {
  const Given given(pullback);
  const Values usv = Svd(given.x, pullback.parameters[0] != 0);
  return {LeftVectorsGradient(usv[0], usv[1], Adjoint(usv[2]), given.g)};
}

Values OfSingularValues(const Pullback& pullback) {
  const Given given(pullback);
  const Values usv = Svd(given.x, pullback.parameters[0] != 0);
  const int64_t k = Columns(usv[1]);
  return {Matmul(ColumnsOf(usv[0], 0, k) * AsRow(given.g, given.x), RowsOf(usv[2], 0, k))};
}

Values OfVh(const Pullback& pullback) {
  const Given given(pullback);
  const Values usv = Svd(given.x, pullback.parameters[0] != 0);
  return {Adjoint(LeftVectorsGradient(Adjoint(usv[2]), usv[1], usv[0], Adjoint(given.g)))};
}

// The result's adjoint is u @ diag(f(s)) @ vh, so its gradient has divided differences of f. Those
// of 1 / s need no division by a gap, and so hold at equal singular values.
Values OfPseudoInverse(const Pullback& pullback) {
  const Given given(pullback);
  const Values usv = Svd(given.x, false);
  const Value u = usv[0];
  const Value vh = usv[2];
  const Value counts = pullback.operands[1];
  const Value one = Like(u, 1.0);
  const Value s = AsRow(usv[1], u);
  const Value counted = AsRow(counts, counts);
  const Value f = Select(counted, one / Select(counted, s, one), Like(u, 0.0));
  const Value across_the_cut = counted ^ Transposed(counted);
  const auto slope = [&](Value rise, Value run, Value otherwise) {
    return Select(across_the_cut, rise / Select(across_the_cut, run, one), otherwise);
  };
  const Value even = slope(f - Transposed(f), s - Transposed(s), -(f * Transposed(f)));
  const Value odd = slope(f + Transposed(f), s + Transposed(s), f * Transposed(f));

  const Value g = Adjoint(given.g);
  const Value gv = Matmul(g, Adjoint(vh));
  const Value inside = Matmul(Adjoint(u), gv);
  Value left =
      Matmul(u, Half((inside + Adjoint(inside)) * even + (inside - Adjoint(inside)) * odd));
  if (Rows(u) > Columns(u)) left = left + (gv - Matmul(u, inside)) * f * f;
  if (Columns(vh) == Rows(vh)) return {Matmul(left, vh)};
  return {Matmul(left, vh) + Matmul(u * f * f, Matmul(Adjoint(u), g) - Matmul(inside, vh))};
}

Values OfHermitianValues(const Pullback& pullback) {
  const Given given(pullback);
  const Value v = Eigh(given.x)[1];
  return {FoldedDown(Matmul(v * AsRow(given.g, v), Adjoint(v)))};
}

Values OfHermitianVectors(const Pullback& pullback) {
  const Given given(pullback);
  const Values wv = Eigh(given.x);
  const Value v = wv[1];
  return {FoldedDown(Product(v, OverGaps(Matmul(Adjoint(v), given.g), wv[0]), Adjoint(v)))};
}

Values OfEigenvalues(const Pullback& pullback) {
  const Given given(pullback);
  const Value v = Eig(given.x)[1];
  return {SimilarityGradient(v, DiagonalPart(Broadcast(AsRow(given.g, v), v.shape())))};
}

Values OfEigenvectors(const Pullback& pullback) {
  const Given given(pullback);
  const Values wv = Eig(given.x);
  const Value v = wv[1];
  // The vectors keep their length of 1.
  const Value along = Real(Reduce(ReduceOp::kSum, Conj(v) * given.g, {v.rank() - 2}));
  const Value inside = Matmul(Adjoint(v), given.g - v * Cast(along, v.dtype()));
  return {SimilarityGradient(v, OverGaps(inside, Conj(wv[0])))};
}

}  // namespace tensord::ops::gradients
