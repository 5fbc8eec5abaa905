// Decompositions and solvers, which run as routines, and what is made from their results.
#include <algorithm>
#include <limits>
#include <vector>

#include "server/ops/linalg.h"
#include "server/ops/linalg_gradients.h"

namespace tensord::ops {
namespace {

using ir::Routine;

// The operand in the dtype of the results: as in NumPy, integers become float64.
Value Matrices(Call& call, std::string_view name = "x") {
  return RequireMatrices(call.Input(name, QuotientDType(call.dtype())));
}

int64_t ShorterSide(Value x) { return std::min(Rows(x), Columns(x)); }

void CheckSize(const Shape& sides) {
  const auto too_long = [](int64_t side) { return side > ir::kMaxMatrixSide; };
  if (std::ranges::any_of(sides, too_long) || ir::ElementCount(sides) > ir::kMaxMatrixElements) {
    Reject(ErrorKind::kValue,
           "a matrix of shape {} is too large; the limits are {} on a side and {} elements",
           ToString(sides), ir::kMaxMatrixSide, ir::kMaxMatrixElements);
  }
}

Value CheckSpectrum(Value x) {
  if (ShorterSide(x) > ir::kMaxSpectrumSize) {
    Reject(ErrorKind::kValue, "{} is too large; the limit is {} on a matrix's shorter side",
           ToString(x.type()), ir::kMaxSpectrumSize);
  }
  return x;
}

// What a routine gives for each matrix.
struct Result {
  Shape sides;
  DType dtype;
  graph::GradientRule gradient;
};

// Runs the routine, and unpacks its one output.
Values Decompose(Routine routine, Value x, const std::vector<Result>& results,
                 int64_t parameter = 0) {
  CheckSize({Rows(x), Columns(x)});
  const Value wide = Widen(x);
  ir::TensorType packed = {wide.dtype(), {0}};
  for (const Result& result : results) {
    CheckSize(result.sides);
    graph::CheckShape(Stacked(x, result.sides));
    packed.shape[0] += ir::ElementCount(Stacked(x, result.sides));
    if (ir::IsComplex(result.dtype)) packed.dtype = result.dtype;
  }
  const Value output = graph::RunRoutine(routine, {wide}, packed, parameter);

  Values values;
  int64_t start = 0;
  for (const auto& [sides, dtype, gradient] : results) {
    const Shape shape = Stacked(x, sides);
    const Value part = Reshape(SliceAxis(output, 0, start, ir::ElementCount(shape)), shape);
    const Value value = Cast(ir::IsComplex(dtype) ? part : Real(part), dtype);
    values.push_back(WithGradient(value, {x}, gradient, {parameter}));
    start += ir::ElementCount(shape);
  }
  return values;
}

Result LikeMatrix(Value x, graph::GradientRule gradient) {
  return {{Rows(x), Columns(x)}, x.dtype(), gradient};
}

Result RealSpectrum(Value x, graph::GradientRule gradient) {
  return {{ShorterSide(x)}, PartOf(x.dtype()), gradient};
}

Result ComplexSpectrum(Value x) {
  return {{Rows(x)}, ComplexOf(x.dtype()), gradients::OfEigenvalues};
}

Values Cholesky(Call& call) {
  const Value x = RequireSquare(Matrices(call));
  return Decompose(Routine::kCholesky, x, {LikeMatrix(x, gradients::OfCholesky)},
                   call.Bool("upper"));
}

Values Solve(Call& call) {
  const Value a = RequireSquare(Matrices(call, "x1"));
  const Value given = call.Input("x2", a.dtype());
  const int64_t n = Rows(a);
  CheckSize({n, n});
  if (given.rank() == 0 || given.shape()[std::max(given.rank() - 2, 0)] != n) {
    Reject(ErrorKind::kValue,
           "cannot solve {} for {}, which must have the shape [{}] or [...,{},k]",
           ToString(a.type()), ToString(given.type()), n, n);
  }
  const bool vector = given.rank() == 1;
  Value b = vector ? Reshape(given, {n, 1}) : given;
  const Shape stack = graph::BroadcastShapes(Stacked(a, {}), Stacked(b, {}));
  const auto axis = static_cast<int>(stack.size());
  b = Broadcast(b, Splice(stack, axis, 0, {n, Columns(b)}));
  if (ir::ElementCount(Stacked(a, {})) != 1) {
    b = SolveEach(Broadcast(a, Stacked(b, {n, n})), b);
  } else {
    // One matrix is factored once, for the columns of the whole stack.
    const Value moved = MoveAxis(b, axis, 0);
    const Value columns = Reshape(moved, {n, ir::ElementCount(stack) * Columns(b)});
    b = MoveAxis(Reshape(SolveEach(Reshape(a, {n, n}), columns), moved.shape()), 0, axis);
  }
  return {vector ? Reshape(b, Stacked(b, {n})) : b};
}

Values Slogdet(Call& call) {
  const Value x = RequireSquare(Matrices(call));
  const Result sign = {{}, x.dtype(), gradients::OfDeterminantSign};
  const Result logarithm = {{}, PartOf(x.dtype()), gradients::OfLogDeterminant};
  return Decompose(Routine::kSlogdet, x, {sign, logarithm});
}

Value EigenMatrices(Call& call) { return CheckSpectrum(RequireSquare(Matrices(call))); }

Values EighValues(Call& call) {
  const Value x = EigenMatrices(call);
  return Decompose(Routine::kEighValues, x, {RealSpectrum(x, gradients::OfHermitianValues)});
}

Values EigValues(Call& call) {
  const Value x = EigenMatrices(call);
  // A gradient needs the vectors, and with those the values may come in another order.
  if (call.graph().settings.differentiates) return {Eig(x)[0]};
  return Decompose(Routine::kEigValues, x, {ComplexSpectrum(x)});
}

// Which of x's singular values count as more than zero.
Value Significant(Call& call, Value x, Value values) {
  const double epsilon = values.dtype() == DType::kFloat32 ? std::numeric_limits<float>::epsilon()
                                                           : std::numeric_limits<double>::epsilon();
  const Value rtol =
      call.HasInput("rtol")
          ? call.Input("rtol", values.dtype())
          : Like(values, static_cast<double>(std::max(Rows(x), Columns(x))) * epsilon);
  const Value greatest = SliceAxis(values, values.rank() - 1, 0, ShorterSide(x) > 0 ? 1 : 0);
  return Less(Reshape(rtol, Splice(rtol.shape(), rtol.rank(), 0, {1})) * greatest, values);
}

Values MatrixRank(Call& call) {
  const Value x = Widen(Matrices(call));
  const Value counted = Cast(Significant(call, x, SingularValues(x)), DType::kInt64);
  const int last = counted.rank() - 1;
  return {Reshape(Reduce(ReduceOp::kSum, counted, {last}), Splice(counted.shape(), last, 1, {}))};
}

Values PseudoInverse(Call& call) {
  const Value x = Matrices(call);
  const Values parts = Svd(Widen(x), false);
  const Value u = parts[0];
  const Value s = parts[1];
  const Value vh = parts[2];
  const Value significant = Significant(call, x, s);
  const Value reciprocals = Select(significant, Like(s, 1.0) / s, Like(s, 0.0));
  const Value column =
      Reshape(reciprocals, Splice(reciprocals.shape(), reciprocals.rank(), 0, {1}));
  const Value inverse = Matmul(Adjoint(vh), Adjoint(u) * Cast(column, u.dtype()));
  return {WithGradient(Cast(inverse, x.dtype()), {x, significant}, gradients::OfPseudoInverse)};
}

constexpr Op kOps[] = {
    {"cholesky(x: any, upper: bool = false)",
     "The lower or upper triangular factor of each Hermitian positive-definite matrix, of which "
     "it reads only that triangle.",
     ShapeRule::kAsk, Cholesky},
    {"inv(x: any)", "The inverse of each square matrix. A singular one fails the op.",
     ShapeRule::kAsk,
     [](Call& call) -> Values { return {Inverse(RequireSquare(Matrices(call)))}; }},
    {"solve(x1: any, x2: any)",
     "The x for which x1 @ x is x2, a vector or a stack of matrices; the stacks broadcast. A "
     "singular matrix fails the op.",
     ShapeRule::kAsk, Solve},
    {"det(x: any)", "The determinant of each square matrix.", ShapeRule::kAsk,
     [](Call& call) -> Values { return {Determinant(RequireSquare(Matrices(call)))}; }},
    {"slogdet(x: any)",
     "The sign of each determinant, and the logarithm of its magnitude: 0 and -inf if it is 0.",
     ShapeRule::kAsk, Slogdet, 2},
    {"qr(x: any, mode: reduced|complete = reduced)",
     "Q with orthonormal columns, and an upper triangular R, whose product is each matrix. A "
     "complete Q is square.",
     ShapeRule::kAsk,
     [](Call& call) { return Qr(Matrices(call), call.Choice("mode") == "complete"); }, 2},
    {"svd(x: any, full_matrices: bool = true)",
     "U, the descending singular values S, and Vh of each matrix. With full_matrices, U and Vh are "
     "square.",
     ShapeRule::kAsk, [](Call& call) { return Svd(Matrices(call), call.Bool("full_matrices")); },
     3},
    {"svdvals(x: any)", "The singular values of each matrix, descending.", ShapeRule::kAsk,
     [](Call& call) -> Values { return {SingularValues(Matrices(call))}; }},
    {"eigh(x: any)",
     "The ascending eigenvalues of each Hermitian matrix, and its eigenvectors as columns. It "
     "reads only the lower triangle.",
     ShapeRule::kAsk, [](Call& call) { return Eigh(EigenMatrices(call)); }, 2},
    {"eigvalsh(x: any)",
     "The ascending eigenvalues of each Hermitian matrix, of which it reads only the lower "
     "triangle.",
     ShapeRule::kAsk, EighValues},
    {"eig(x: any)",
     "The eigenvalues of each square matrix, in no order, and its unit eigenvectors as columns. "
     "Both are complex.",
     ShapeRule::kAsk, [](Call& call) { return Eig(EigenMatrices(call)); }, 2},
    {"eigvals(x: any)", "The complex eigenvalues of each square matrix, in no order.",
     ShapeRule::kAsk, EigValues},
    {"matrix_rank(x: any, rtol: own = none)",
     "How many singular values of each matrix are above rtol times the greatest. By default, rtol "
     "is the longer side times the dtype's epsilon.",
     ShapeRule::kAsk, MatrixRank},
    {"pinv(x: any, rtol: own = none)",
     "The pseudo-inverse of each matrix, from the singular values that matrix_rank counts.",
     ShapeRule::kAsk, PseudoInverse},
};

}  // namespace

Value Inverse(Value x) {
  return Decompose(Routine::kInverse, x, {LikeMatrix(x, gradients::OfInverse)})[0];
}

Value SolveEach(Value a, Value b) {
  const Value wide =
      graph::RunRoutine(Routine::kSolve, {Widen(a), Widen(b)}, Widen(b).type(), Columns(b));
  return WithGradient(Cast(wide, b.dtype()), {a, b}, gradients::OfSolution);
}

Value Determinant(Value x) {
  return Decompose(Routine::kDet, x, {{{}, x.dtype(), gradients::OfDeterminant}})[0];
}

Values Qr(Value x, bool complete) {
  const int64_t inner = complete ? Rows(x) : ShorterSide(x);
  const Result q = {{Rows(x), inner}, x.dtype(), gradients::OfQ};
  const Result r = {{inner, Columns(x)}, x.dtype(), gradients::OfR};
  return Decompose(Routine::kQr, x, {q, r}, complete);
}

Values Svd(Value x, bool full) {
  const Result u = {{Rows(x), full ? Rows(x) : ShorterSide(x)}, x.dtype(), gradients::OfU};
  const Result s = RealSpectrum(x, gradients::OfSingularValues);
  const Result vh = {{full ? Columns(x) : ShorterSide(x), Columns(x)}, x.dtype(), gradients::OfVh};
  return Decompose(Routine::kSvd, CheckSpectrum(x), {u, s, vh}, full);
}

Values Eigh(Value x) {
  const Result values = RealSpectrum(x, gradients::OfHermitianValues);
  return Decompose(Routine::kEigh, x, {values, LikeMatrix(x, gradients::OfHermitianVectors)});
}

Values Eig(Value x) {
  const Result vectors = {{Rows(x), Rows(x)}, ComplexOf(x.dtype()), gradients::OfEigenvectors};
  return Decompose(Routine::kEig, x, {ComplexSpectrum(x), vectors});
}

Value SingularValues(Value x) {
  const Result values = RealSpectrum(x, gradients::OfSingularValues);
  return Decompose(Routine::kSvdValues, CheckSpectrum(x), {values})[0];
}

std::span<const Op> DecompositionOps() { return kOps; }

}  // namespace tensord::ops
