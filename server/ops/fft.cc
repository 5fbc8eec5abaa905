// Fourier transforms. A routine transforms one axis; the rest is formulas.
#include <algorithm>
#include <cmath>
#include <vector>

#include "server/graph/gradient.h"
#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

using ir::Routine;

enum class Direction : uint8_t { kForward, kInverse };

// Which side of a transform is real. The other has only the frequencies that are not negative.
enum class RealSide : uint8_t { kNeither, kInput, kOutput };

// An axis, and the length of the whole signal along it.
struct Line {
  int axis;
  int64_t length;
};
using Lines = std::vector<Line>;

int64_t HalfSpectrum(int64_t length) { return length / 2 + 1; }

int64_t DefaultLength(Value x, int axis, bool halved) {
  return halved ? 2 * (x.shape()[axis] - 1) : x.shape()[axis];
}

Lines OneLine(Call& call, Value x, RealSide real) {
  const int axis = call.Axis("axis", x);
  return {
      {axis, call.Has("n") ? call.Int("n") : DefaultLength(x, axis, real == RealSide::kOutput)}};
}

Lines ManyLines(Call& call, Value x, RealSide real) {
  ir::Dims axes = call.Axes("axes", x);
  Lines lines;
  if (!call.Has("s")) {
    for (const int axis : axes) {
      const bool halved = real == RealSide::kOutput && axis == axes.back();
      lines.push_back({axis, DefaultLength(x, axis, halved)});
    }
    return lines;
  }
  const ir::Dims lengths = call.Ints("s");
  if (!call.Has("axes") && lengths.size() < axes.size()) {
    axes.erase(axes.begin(), axes.end() - lengths.size());
  }
  if (lengths.size() != axes.size()) {
    Reject(ErrorKind::kValue, "s {} needs one length for each of the axes {}", ToString(lengths),
           ToString(axes));
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    lines.push_back(
        {static_cast<int>(axes[i]), lengths[i] == -1 ? x.shape()[axes[i]] : lengths[i]});
  }
  return lines;
}

void CheckLines(Value x, const Lines& lines, RealSide real) {
  if (lines.empty() && real != RealSide::kNeither) {
    Reject(ErrorKind::kAxis, "needs at least one axis of {} to transform", ToString(x.type()));
  }
  for (const auto& [axis, length] : lines) {
    if (length < 1 || length > ir::kMaxFftLength) {
      Reject(ErrorKind::kValue,
             "cannot transform {} points on axis {} of {}; the length must be from 1 to {}", length,
             axis, ToString(x.type()), ir::kMaxFftLength);
    }
  }
}

// Cuts the end of the axis off, or pads it with zeros.
Value Resize(Value x, int axis, int64_t side) {
  const int64_t missing = side - x.shape()[axis];
  if (missing <= 0) return missing == 0 ? x : SliceAxis(x, axis, 0, side);
  const Value zeros = Constant(x.graph(), 0.0, x.dtype(), WithSide(x.shape(), axis, missing));
  return graph::Concat(Values{x, zeros}, axis);
}

Values TransformGradient(const graph::Pullback& pullback);

// The result has `side` elements on the axis.
Value RunAlong(Routine routine, Value x, int axis, int64_t side) {
  const int last = x.rank() - 1;
  const Value rows = MoveAxis(x, axis, last);
  const DType dtype =
      routine == Routine::kInverseRealFft ? PartOf(x.dtype()) : ComplexOf(x.dtype());
  const Value result =
      graph::RunRoutine(routine, {rows}, {dtype, WithSide(rows.shape(), last, side)}, side);
  const ir::Dims parameters = {static_cast<int64_t>(routine), x.graph().target.falls_back};
  return MoveAxis(WithGradient(result, {rows}, TransformGradient, parameters), last, axis);
}

// The adjoint of an unscaled transform is the one in the other direction.
Values TransformGradient(const graph::Pullback& pullback) {
  const auto routine = static_cast<Routine>(pullback.parameters[0]);
  const Value g = pullback.gradient;
  const graph::Detour detour(g.graph(), {g.node().device, pullback.parameters[1] != 0});
  const int last = g.rank() - 1;
  const int64_t side = pullback.operands[0].shape()[last];
  if (routine == Routine::kInverseFft) return {RunAlong(Routine::kFft, g, last, side)};
  if (routine != Routine::kInverseRealFft) {
    return {RunAlong(Routine::kInverseFft, Resize(g, last, side), last, side)};
  }
  // A frequency also stands for its mirror image, unless it is that itself.
  const Value spectrum = RunAlong(Routine::kRealFft, g, last, side);
  const Value twice = IotaAlong(spectrum, last) + IotaAlong(spectrum, last);
  const Value alone = Equal(twice, Like(twice, 0.0)) | Equal(twice, Like(twice, g.shape()[last]));
  return {Select(alone, spectrum, spectrum + spectrum)};
}

// The first `side` frequencies, which only a real x may have fewer of than the line is long.
Value Spectrum(Value x, Line line, Direction direction, int64_t side) {
  const bool forward = direction == Direction::kForward;
  x = Resize(x, line.axis, line.length);
  if (ir::IsComplex(x.dtype())) {
    return RunAlong(forward ? Routine::kFft : Routine::kInverseFft, x, line.axis, side);
  }
  const Value spectrum = RunAlong(Routine::kRealFft, x, line.axis, side);
  return forward ? spectrum : Conj(spectrum);
}

Value RealSignal(Value x, Line line, Direction direction) {
  x = Cast(Resize(x, line.axis, HalfSpectrum(line.length)), ComplexOf(x.dtype()));
  return RunAlong(Routine::kInverseRealFft, direction == Direction::kInverse ? x : Conj(x),
                  line.axis, line.length);
}

Value TransformLines(Value x, const Lines& lines, Direction direction, RealSide real) {
  // The last line has the half spectrum, so it is transformed while the signal is real.
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    const bool halved = real != RealSide::kNeither && line == lines.rbegin();
    if (halved && real == RealSide::kOutput) continue;
    x = Spectrum(x, *line, direction, halved ? HalfSpectrum(line->length) : line->length);
  }
  return real == RealSide::kOutput ? RealSignal(x, lines.back(), direction) : x;
}

Value Normalize(Value x, const Lines& lines, Direction direction, std::string_view norm) {
  if (norm == (direction == Direction::kForward ? "backward" : "forward")) return x;
  double points = 1;
  for (const Line& line : lines) points *= static_cast<double>(line.length);
  const Value scale = Like(Real(x), 1 / (norm == "ortho" ? std::sqrt(points) : points));
  // By parts, since a complex product would turn an infinity into NaN.
  return ir::IsComplex(x.dtype()) ? Complex(Real(x) * scale, Imag(x) * scale) : x * scale;
}

template <auto kFindLines, Direction kDirection, RealSide kReal = RealSide::kNeither>
Values Transform(Call& call) {
  const DType dtype = QuotientDType(call.dtype());
  Value x = Widen(call.Input("x", dtype));
  const Lines lines = kFindLines(call, x, kReal);
  CheckLines(x, lines, kReal);
  // Every axis in one visit, so that a GPU's tensor crosses the bus once each way.
  x = OnHost(x, [&](Value y) { return TransformLines(y, lines, kDirection, kReal); });
  x = Normalize(x, lines, kDirection, call.Choice("norm"));
  return {Cast(x, kReal == RealSide::kOutput ? PartOf(dtype) : ComplexOf(dtype))};
}

template <bool kHalved>
Values Frequencies(Call& call) {
  const int64_t n = call.Int("n");
  const double spacing = call.Float("d");
  const DType dtype = call.DType("dtype");
  if (!IsFloating(dtype)) Reject(ErrorKind::kType, "dtype must be floating, not {}", Name(dtype));
  if (n < 1) Reject(ErrorKind::kValue, "n must be at least 1, but is {}", n);
  if (spacing == 0) Reject(ErrorKind::kValue, "the sample spacing d must not be 0");
  Value cycles = graph::Iota(call.graph(), {kHalved ? HalfSpectrum(n) : n});
  if (!kHalved) {
    cycles = Select(Less(cycles, Like(cycles, n - n / 2)), cycles, cycles - Like(cycles, n));
  }
  cycles = Cast(cycles, DType::kFloat64);
  return {Cast(cycles * Like(cycles, 1 / (static_cast<double>(n) * spacing)), dtype)};
}

template <Direction kDirection>
Values Shift(Call& call) {
  Value x = call.Input("x");
  for (const int axis : call.Axes("axes", x)) {
    const int64_t half = x.shape()[axis] / 2;
    x = Rotate(x, axis, kDirection == Direction::kForward ? half : -half);
  }
  return {x};
}

constexpr Direction kForward = Direction::kForward;
constexpr Direction kInverse = Direction::kInverse;

constexpr Op kOps[] = {
    {"fft(x: any, n: int = none, axis: int = -1, norm: backward|ortho|forward = backward)",
     "The discrete Fourier transform along axis, which is first cut or padded with zeros to n. "
     "norm names the direction that divides by n; ortho divides both by its root.",
     ShapeRule::kAsk, Transform<OneLine, kForward>},
    {"ifft(x: any, n: int = none, axis: int = -1, norm: backward|ortho|forward = backward)",
     "The inverse of fft.", ShapeRule::kAsk, Transform<OneLine, kInverse>},
    {"fftn(x: any, s: ints = none, axes: ints = none, norm: backward|ortho|forward = backward)",
     "fft along each of the axes, or all, with the lengths s. A length of -1 keeps the side.",
     ShapeRule::kAsk, Transform<ManyLines, kForward>},
    {"ifftn(x: any, s: ints = none, axes: ints = none, norm: backward|ortho|forward = backward)",
     "The inverse of fftn.", ShapeRule::kAsk, Transform<ManyLines, kInverse>},
    {"rfft(x: ordered, n: int = none, axis: int = -1, norm: backward|ortho|forward = backward)",
     "The first n // 2 + 1 frequencies of the fft of a real signal; the rest mirror them.",
     ShapeRule::kAsk, Transform<OneLine, kForward, RealSide::kInput>},
    {"irfft(x: any, n: int = none, axis: int = -1, norm: backward|ortho|forward = backward)",
     "The inverse of rfft: a real signal of length n, by default twice the side less 2.",
     ShapeRule::kAsk, Transform<OneLine, kInverse, RealSide::kOutput>},
    {"rfftn(x: ordered, s: ints = none, axes: ints = none, norm: backward|ortho|forward = "
     "backward)",
     "rfft along the last of the axes, and fft along the others.", ShapeRule::kAsk,
     Transform<ManyLines, kForward, RealSide::kInput>},
    {"irfftn(x: any, s: ints = none, axes: ints = none, norm: backward|ortho|forward = backward)",
     "The inverse of rfftn. s has the sides of the result.", ShapeRule::kAsk,
     Transform<ManyLines, kInverse, RealSide::kOutput>},
    {"hfft(x: any, n: int = none, axis: int = -1, norm: backward|ortho|forward = backward)",
     "The real fft of a Hermitian signal of length n, given its first half. By default, n is twice "
     "the side less 2.",
     ShapeRule::kAsk, Transform<OneLine, kForward, RealSide::kOutput>},
    {"ihfft(x: ordered, n: int = none, axis: int = -1, norm: backward|ortho|forward = backward)",
     "The inverse of hfft.", ShapeRule::kAsk, Transform<OneLine, kInverse, RealSide::kInput>},
    {"fftfreq(n: int, d: float = 1.0, dtype: dtype = float32)",
     "The frequencies that fft gives for n samples, d apart.", ShapeRule::kAsk, Frequencies<false>},
    {"rfftfreq(n: int, d: float = 1.0, dtype: dtype = float32)",
     "The frequencies that rfft gives for n samples, d apart.", ShapeRule::kAsk, Frequencies<true>},
    {"fftshift(x: any, axes: ints = none)",
     "Rolls the zero frequency to the middle of each of the axes, or of all.", ShapeRule::kAsk,
     Shift<kForward>},
    {"ifftshift(x: any, axes: ints = none)", "The inverse of fftshift.", ShapeRule::kAsk,
     Shift<kInverse>},
};

}  // namespace

std::span<const Op> FftOps() { return kOps; }

}  // namespace tensord::ops
