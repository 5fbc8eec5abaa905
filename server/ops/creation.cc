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
};

}  // namespace

std::span<const Op> CreationOps() { return kOps; }

}  // namespace tensord::ops
