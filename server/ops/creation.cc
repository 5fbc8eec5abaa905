#include <algorithm>
#include <cmath>

#include "absl/numeric/int128.h"
#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

template <int64_t kValue>
Values Fill(Call& call) {
  return {graph::Constant(call.graph(), kValue, call.DType("dtype"), call.Ints("shape"))};
}

Values Full(Call& call) {
  const Literal& value = call.Scalar("fill_value");
  const DType dtype = call.Has("dtype") ? call.DType("dtype") : graph::DefaultDType(value);
  return {graph::Constant(call.graph(), value, dtype, call.Ints("shape"))};
}

Values Alike(Call& call, const Literal& value) {
  const DType dtype = call.Has("dtype") ? call.DType("dtype") : call.dtype();
  return {Constant(call.graph(), value, dtype, call.Input("x").shape())};
}

template <int64_t kValue>
Values FillLike(Call& call) {
  return Alike(call, kValue);
}

Values FullLike(Call& call) { return Alike(call, call.Scalar("fill_value")); }

// For each element of the last two axes, how far above the diagonal `k` it lies.
Value Height(Value x, int64_t k) {
  const Value column = Broadcast(IotaAlong(x, x.rank() - 1), x.shape());
  return column - IotaAlong(x, x.rank() - 2) -
         Like(column, std::clamp(k, -ir::kMaxElements, ir::kMaxElements));
}

Values Eye(Call& call) {
  const int64_t rows = call.Int("n_rows");
  const Shape shape = {rows, call.Has("n_cols") ? call.Int("n_cols") : rows};
  const Value zero = Constant(call.graph(), int64_t{0}, DType::kInt64, shape);
  return {Cast(Equal(Height(zero, call.Int("k")), zero), call.DType("dtype"))};
}

template <bool kLower>
Values Triangle(Call& call) {
  const Value x = call.Input("x");
  if (x.rank() < 2) Reject(ErrorKind::kValue, "{} needs at least two axes", ToString(x.type()));
  const Value height = Height(x, call.Int("k"));
  const Value zero = Like(height, int64_t{0});
  return {Select(kLower ? LessEqual(height, zero) : LessEqual(zero, height), x, Like(x, false))};
}

Values Meshgrid(Call& call) {
  Values grids = call.Inputs("arrays");
  const auto axis_of = [&](size_t i) {
    return call.Choice("indexing") == "xy" && grids.size() > 1 && i < 2 ? 1 - i : i;
  };
  Shape shape(grids.size());
  for (size_t i = 0; i < grids.size(); ++i) shape[axis_of(i)] = grids[i].type().size();
  graph::CheckShape(shape);
  for (size_t i = 0; i < grids.size(); ++i) {
    const Shape line = WithSide(Shape(shape.size(), 1), axis_of(i), shape[axis_of(i)]);
    grids[i] = Broadcast(Reshape(grids[i], line), shape);
  }
  return grids;
}

// In float64, with both ends exact.
Value Spaced(Call& call, double start, double stop) {
  const int64_t count = call.Int("num");
  const auto steps = static_cast<double>(count) - (call.Bool("endpoint") ? 1 : 0);
  const Value position = Cast(Iota(call.graph(), {count}), DType::kFloat64);
  // Halves keep the span finite.
  const double scale = std::isfinite(stop - start) ? 1 : 2;
  const double step = (stop / scale - start / scale) / steps;
  const Value inner =
      (Like(position, start / scale) + position * Like(position, step)) * Like(position, scale);
  const Value rest = Select(Equal(position, Like(position, steps)), Like(position, stop), inner);
  return Select(Equal(position, Like(position, 0.0)), Like(position, start), rest);
}

Values Linspace(Call& call) {
  const bool complex =
      graph::IsComplex(call.Scalar("start")) || graph::IsComplex(call.Scalar("stop"));
  const DType fallback = complex ? DType::kComplex64 : DType::kFloat32;
  const DType dtype = call.Has("dtype") ? call.DType("dtype") : fallback;
  const std::complex<double> start = graph::ToComplex(call.Scalar("start"));
  const std::complex<double> stop = graph::ToComplex(call.Scalar("stop"));
  const Value real = Spaced(call, start.real(), stop.real());
  if (complex) return {Cast(Complex(real, Spaced(call, start.imag(), stop.imag())), dtype)};
  return {Cast(IsInteger(dtype) ? Map(ScalarOp::kFloor, {real}) : real, dtype)};
}

template <typename Count>
Shape RangeShape(Count count) {
  if (!(count <= ir::kMaxElements)) {
    Reject(ErrorKind::kValue, "the range must be finite, with at most 2^48 elements");
  }
  return {static_cast<int64_t>(std::max<Count>(count, 0))};
}

Value FloatRange(Call& call) {
  const double start = call.Float("start");
  const double step = call.Float("step");
  const Shape shape = RangeShape(std::ceil((call.Float("stop") - start) / step));
  const Value position = Cast(Iota(call.graph(), shape), DType::kFloat64);
  return Like(position, start) + position * Like(position, step);
}

// Exact over all of int64, which doubles are not.
Value IntegerRange(Call& call, DType dtype) {
  const int64_t start = call.Int("start");
  const int64_t step = call.Int("step");
  const absl::int128 span = absl::int128(call.Int("stop")) - start;
  const Shape shape = RangeShape((span + step - (step > 0 ? 1 : -1)) / step);
  const auto last = static_cast<int64_t>(start + absl::int128(shape[0] - 1) * step);
  if (shape[0] > 0 && !(graph::Fits(start, dtype) && graph::Fits(last, dtype))) {
    Reject(ErrorKind::kOverflow, "{} to {} does not fit in {}", start, last, Name(dtype));
  }
  const Value position = Iota(call.graph(), shape);
  return Like(position, start) + position * Like(position, step);
}

Values Arange(Call& call) {
  const bool floating = graph::IsFloat(call.Scalar("start")) ||
                        graph::IsFloat(call.Scalar("stop")) || graph::IsFloat(call.Scalar("step"));
  const DType fallback = floating ? DType::kFloat32 : DType::kInt64;
  const DType dtype = call.Has("dtype") ? call.DType("dtype") : fallback;
  if (dtype == DType::kBool)
    Reject(ErrorKind::kType, "dtype must be integer or floating, not bool");
  if (call.Float("step") == 0) Reject(ErrorKind::kValue, "the step is 0");
  return {Cast(floating ? FloatRange(call) : IntegerRange(call, dtype), dtype)};
}

constexpr Op kOps[] = {
    {"zeros(shape: ints, dtype: dtype = float32)", "A tensor of zeros.", ShapeRule::kCreate,
     Fill<0>},
    {"ones(shape: ints, dtype: dtype = float32)", "A tensor of ones.", ShapeRule::kCreate, Fill<1>},
    {"empty(shape: ints, dtype: dtype = float32)",
     "A tensor to be overwritten. It holds zeros, never what the memory held before.",
     ShapeRule::kCreate, Fill<0>},
    {"full(shape: ints, fill_value: scalar, dtype: dtype = none)",
     "A tensor with fill_value in every element; by default bool, int64 or float32, as that is.",
     ShapeRule::kCreate, Full},
    {"arange(start: scalar, stop: scalar, step: scalar = 1, dtype: dtype = none)",
     "The numbers from start up to, but without, stop; by default int64, or float32 if any is a "
     "float.",
     ShapeRule::kAsk, Arange},
    {"linspace(start: scalar, stop: scalar, num: int, dtype: dtype = none, endpoint: bool = true)",
     "num evenly spaced numbers from start to stop; by default float32, or complex64 if either is "
     "complex.",
     ShapeRule::kAsk, Linspace},
    {"eye(n_rows: int, n_cols: int = none, k: int = 0, dtype: dtype = float32)",
     "A matrix with ones on the diagonal k above the main one, and zeros elsewhere.",
     ShapeRule::kAsk, Eye},
    {"zeros_like(x: any, dtype: dtype = none)", "Zeros in the shape of x.", ShapeRule::kBroadcast,
     FillLike<0>},
    {"ones_like(x: any, dtype: dtype = none)", "Ones in the shape of x.", ShapeRule::kBroadcast,
     FillLike<1>},
    {"empty_like(x: any, dtype: dtype = none)",
     "A tensor to be overwritten, in the shape of x. It holds zeros.", ShapeRule::kBroadcast,
     FillLike<0>},
    {"full_like(x: any, fill_value: scalar, dtype: dtype = none)", "fill_value in the shape of x.",
     ShapeRule::kAsk, FullLike},
    {"tril(x: any, k: int = 0)", "x with zeros above the diagonal k of its last two axes.",
     ShapeRule::kAsk, Triangle<true>},
    {"triu(x: any, k: int = 0)", "x with zeros below the diagonal k of its last two axes.",
     ShapeRule::kAsk, Triangle<false>},
    {"meshgrid(*arrays: own, indexing: xy|ij = xy)",
     "For each vector, a grid in which it runs along an axis of its own. With xy, the first two "
     "swap axes.",
     ShapeRule::kAsk, Meshgrid, kVariadic},
};

}  // namespace

std::span<const Op> CreationOps() { return kOps; }

}  // namespace tensord::ops
