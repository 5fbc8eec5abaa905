#include "tests/kernels/jobs.h"

#include <algorithm>
#include <random>
#include <utility>

namespace tensord::test {
namespace {

using enum ir::DType;
using enum ir::ScalarOp;
using ir::DType;
using ir::ReduceOp;
using ir::Skeleton;

DType Widened(DType dtype) { return IsHalf(dtype) ? kFloat32 : dtype; }

double RoundingOf(DType dtype) { return IsHalf(dtype) ? 1e-2 : dtype == kFloat32 ? 1e-6 : 1e-14; }

int LoadWide(Job& job, DType dtype, View view) {
  return job.Cast(job.Load(dtype, std::move(view)), Widened(dtype));
}

int Mean(Job& job, int x) {
  const int sum = job.Reduce(ReduceOp::kSum, x);
  const int64_t columns = ir::ElementCount({job.shape.begin() + job.row_rank, job.shape.end()});
  return job.Apply(kDivide, {sum, job.Scalar(job.kernel.program[x].dtype, columns, true)});
}

Job RowJob(DType dtype, int64_t rows, int64_t columns) {
  Job job(Skeleton::kRow, {rows, columns}, 1);
  job.output = Dense(job.shape);
  job.tolerance = RoundingOf(dtype);
  return job;
}

}  // namespace

Job Scale(DType dtype, const ir::Shape& shape, const View& x) {
  Job job(Skeleton::kMap, shape);
  job.Cast(job.Apply(kMultiply, {LoadWide(job, dtype, x), job.Scalar(Widened(dtype), 3)}), dtype);
  return job;
}

Job Add(DType dtype, const ir::Shape& shape, const View& a, const View& b) {
  Job job(Skeleton::kMap, shape);
  job.Cast(job.Apply(kAdd, {LoadWide(job, dtype, a), LoadWide(job, dtype, b)}), dtype);
  return job;
}

Job Noise(const ir::Shape& shape, const ir::Strides& positions) {
  Job job(Skeleton::kMap, shape);
  const int key = job.Scalar(kUInt64, 0x1234'5678'9abc'def1);
  const int bits = job.Apply(kPhilox, {key, job.Cast(job.Position(positions), kUInt64)});
  job.Apply(kAdd, {bits, job.Load(kUInt64, Dense(shape))});
  return job;
}

Job EveryFloatOp(DType dtype, int64_t size) {
  Job job(Skeleton::kMap, {size});
  job.tolerance = 10 * RoundingOf(dtype);
  const int x = job.Load(dtype, {.strides = {1}, .low = 1, .high = 4});
  const int y = job.Load(dtype, {.strides = {1}, .low = -3, .high = -1});
  int sum = job.Apply(kSelect, {job.Apply(kLess, {x, y}), x, y});
  for (const auto op : {kNegate, kAbs, kExp, kExpm1, kLog, kLog1p, kLog2, kLog10, kSqrt, kSin, kCos,
                        kTan, kSinh, kCosh, kTanh, kAtan, kAsinh, kAcosh}) {
    sum = job.Apply(kAdd, {sum, job.Apply(op, {x})});
  }
  const int fraction = job.Apply(kDivide, {y, job.Scalar(dtype, 4)});
  for (const auto op : {kFloor, kCeil, kTrunc, kRound, kAsin, kAcos, kAtanh}) {
    sum = job.Apply(kAdd, {sum, job.Apply(op, {fraction})});
  }
  for (const auto op :
       {kAtan2, kHypot, kSubtract, kDivide, kFloorDivide, kRemainder, kPower, kMaximum, kMinimum}) {
    sum = job.Apply(kAdd, {sum, job.Apply(op, {x, y})});
  }
  return job;
}

Job ComplexProduct(DType dtype, const ir::Shape& shape, const View& a, const View& b) {
  Job job(Skeleton::kMap, shape);
  const int left = job.Load(dtype, a);
  const int right = job.Load(dtype, b);
  const auto term = [&](ir::ScalarOp of_left, ir::ScalarOp of_right) {
    return job.Apply(kMultiply, {job.Apply(of_left, {left}), job.Apply(of_right, {right})});
  };
  const int product =
      job.Apply(kComplex, {job.Apply(kSubtract, {term(kReal, kReal), term(kImag, kImag)}),
                           job.Apply(kAdd, {term(kReal, kImag), term(kImag, kReal)})});
  const int lesser = job.Apply(kLess, {job.Apply(kReal, {left}), job.Apply(kReal, {right})});
  job.Apply(kSelect, {lesser, product, left});
  return job;
}

View Indices(ir::Strides strides, int64_t side) {
  return {.strides = std::move(strides), .low = -side, .high = side - 1};
}

Job Take(DType dtype, int64_t side, int64_t count, int64_t width, const View& index) {
  Job job(Skeleton::kMap, {count, width});
  job.Gather(dtype, {.strides = {0, 1}, .index_stride = width, .index_side = side},
             job.Check(job.Load(kInt64, index), side));
  return job;
}

Job Put(DType dtype, int64_t side, int64_t count, int64_t width, const View& index) {
  Job job(Skeleton::kScatter, {count, width});
  job.output = {.strides = {0, 1}, .index_stride = width, .index_side = side};
  const int value = job.Load(dtype, {.strides = {width, 1}, .low = 0, .high = 100});
  job.Scatter(value, job.Check(job.Load(kInt64, index), side));
  return job;
}

Job Reduction(ReduceOp op, DType dtype, const ir::Shape& shape, int column_rank, const View& x) {
  Job job(Skeleton::kReduce, shape, column_rank);
  const bool widens = (op == ReduceOp::kSum || op == ReduceOp::kProduct) && !IsFloating(dtype);
  job.Reduce(op, job.Cast(job.Load(dtype, x), widens ? kInt64 : Widened(dtype)));
  return job;
}

Job Softmax(DType dtype, int64_t rows, int64_t columns) {
  Job job = RowJob(dtype, rows, columns);
  const int x = LoadWide(job, dtype, Dense(job.shape));
  const int greatest = job.Expand(job.Reduce(ReduceOp::kMax, x));
  const int power = job.Apply(kExp, {job.Apply(kSubtract, {x, greatest})});
  job.Cast(job.Apply(kDivide, {power, job.Expand(job.Reduce(ReduceOp::kSum, power))}), dtype);
  return job;
}

Job Variance(DType dtype, const ir::Shape& shape, int column_rank, const View& x) {
  Job job(Skeleton::kRow, shape, column_rank);
  job.tolerance = RoundingOf(dtype);
  const int value = LoadWide(job, dtype, x);
  const int centered = job.Apply(kSubtract, {value, job.Expand(Mean(job, value))});
  Mean(job, job.Apply(kMultiply, {centered, centered}));
  return job;
}

Job LayerNorm(DType dtype, int64_t rows, int64_t columns) {
  Job job = RowJob(dtype, rows, columns);
  const int x = LoadWide(job, dtype, Dense(job.shape));
  const int centered = job.Apply(kSubtract, {x, job.Expand(Mean(job, x))});
  const int deviation = job.Apply(kSqrt, {Mean(job, job.Apply(kMultiply, {centered, centered}))});
  const int normal = job.Apply(kDivide, {centered, job.Expand(deviation)});
  const int scaled = job.Apply(kMultiply, {normal, LoadWide(job, dtype, {{0, 1}})});
  job.Cast(job.Apply(kAdd, {scaled, LoadWide(job, dtype, {{0, 1}})}), dtype);
  return job;
}

Job ComplexRow(DType dtype, int64_t rows, int64_t columns) {
  Job job = RowJob(PartOf(dtype), rows, columns);
  const int x = job.Load(dtype, Dense(job.shape));
  const int real = job.Apply(kReal, {x});
  const int sums = job.Apply(kComplex, {job.Reduce(ReduceOp::kSum, real),
                                        job.Reduce(ReduceOp::kSum, job.Apply(kImag, {x}))});
  const int greatest = job.Apply(kEqual, {real, job.Expand(job.Reduce(ReduceOp::kMax, real))});
  job.Apply(kSelect, {greatest, x, job.Expand(sums)});
  return job;
}

Job CrossEntropy(int64_t rows, int64_t columns) {
  Job job = RowJob(kFloat32, rows, columns);
  job.output = job.PerRow();
  const int label = job.Check(job.Load(kInt64, Indices({1, 0}, columns), true), columns);
  const int chosen = job.Gather(
      kFloat32, {.strides = {columns, 0}, .index_stride = 1, .index_side = columns}, label);
  const int shifted =
      job.Apply(kSubtract, {job.Load(kFloat32, Dense(job.shape)), job.Expand(chosen)});
  job.Apply(kLog, {job.Reduce(ReduceOp::kSum, job.Apply(kExp, {shifted}))});
  return job;
}

Job AtTheLimits(Skeleton skeleton, int64_t rows, int64_t columns) {
  Job job(skeleton, {rows, columns}, skeleton == Skeleton::kMap ? 0 : 1);
  if (skeleton == Skeleton::kRow) job.output = Dense(job.shape);
  const auto room = [&] { return ir::kMaxInstructions - std::ssize(job.kernel.program); };
  const int first = job.Load(kFloat64, Dense(job.shape));
  int x = first;
  while (job.operands.size() < ir::kMaxOperands) {
    const View view = job.operands.size() % 4 == 0 ? View{{0, 1}} : Dense(job.shape);
    x = job.Apply(kAdd, {x, job.Load(kFloat64, view)});
  }
  while (skeleton == Skeleton::kRow && room() > 4) {
    const int least = job.Expand(job.Reduce(ReduceOp::kMin, x));
    x = job.Apply(kAdd, {job.Apply(kSubtract, {x, least}), first});
  }
  while (room() > 1) x = room() % 2 == 0 ? job.Apply(kAbs, {x}) : job.Apply(kSubtract, {x, first});
  skeleton == Skeleton::kReduce ? job.Reduce(ReduceOp::kSum, x) : job.Apply(kNegate, {x});
  return job;
}

Job Sines(int64_t size) {
  Job job(Skeleton::kMap, {size});
  job.tolerance = 10 * RoundingOf(kFloat32);
  int x = job.Load(kFloat32, {{1}});
  while (job.kernel.program.size() < ir::kMaxInstructions) x = job.Apply(kSin, {x});
  return job;
}

Job Matmul(DType dtype, const ir::Shape& shape, bool transpose_left, bool transpose_right) {
  Job job(Skeleton::kMatmul, shape, 1);
  const ir::Shape batch(shape.begin(), shape.end() - 3);
  const int64_t m = shape[batch.size()];
  const int64_t n = shape[batch.size() + 1];
  const int64_t k = shape.back();
  const auto add = [&](int64_t size, const ir::Strides& matrix, bool shared) {
    View view = {.strides = ir::DenseStrides(batch), .low = -2, .high = 2};
    for (int64_t& stride : view.strides) stride *= size;
    if (shared && !batch.empty()) view.strides[0] = 0;
    view.strides.insert(view.strides.end(), matrix.begin(), matrix.end());
    job.AddOperand(ir::Source::kBuffer, dtype, view);
  };
  add(m * k, transpose_left ? ir::Strides{1, 0, m} : ir::Strides{k, 0, 1}, false);
  add(n * k, transpose_right ? ir::Strides{0, k, 1} : ir::Strides{0, 1, n}, true);
  return job;
}

Job Attention(ir::AttentionForm form, DType dtype, int64_t depth, std::optional<DType> mask) {
  constexpr int64_t kTokens = 1000;
  const auto stack = [](int64_t columns) { return ir::Shape{2, 12, kTokens, columns}; };
  int64_t width = form == ir::AttentionForm::kStatistics ? 2 : depth;
  if (form == ir::AttentionForm::kMaskGradient) width = kTokens;
  Job job(Skeleton::kAttention, stack(width));
  job.kernel.form = static_cast<uint8_t>(form);
  for (int i = 0; i < (IsGradient(form) ? 5 : 3); ++i) {
    job.AddOperand(ir::Source::kBuffer, dtype, Dense(stack(depth)));
  }
  if (IsGradient(form)) {
    const DType wide = ir::Attention::OutputOf(ir::AttentionForm::kStatistics, dtype);
    job.AddOperand(ir::Source::kBuffer, wide, Dense(stack(2)));
    job.AddOperand(ir::Source::kBuffer, wide, Dense(stack(1)));
  }
  if (mask) job.AddOperand(ir::Source::kBuffer, *mask, Dense(stack(kTokens)));
  job.parameters =
      ir::Attention{{2, 12}, kTokens, kTokens, depth, depth, width, true, 1, 1, 2}.Parameters();
  return job;
}

constexpr ir::Slide kThreeTaps = {
    .image = 56, .places = 56, .taps = 3, .stride = 1, .dilation = 1, .padding = 1};

Job Convolution(ir::ConvolutionForm form, DType dtype, int64_t batch, int64_t groups,
                int64_t channels_in_group) {
  using enum ir::ConvolutionForm;
  const ir::Convolution sizes = {batch,      groups,    channels_in_group, channels_in_group,
                                 kThreeTaps, kThreeTaps};
  Job job(Skeleton::kConvolution, ShapeOf(sizes, form));
  job.kernel.form = static_cast<uint8_t>(form);
  for (const ir::ConvolutionForm tensor : {kImages, kWeights, kResult}) {
    if (tensor != form) job.AddOperand(ir::Source::kBuffer, dtype, Dense(ShapeOf(sizes, tensor)));
  }
  job.parameters = ToParameters(sizes);
  return job;
}

Job Pooling(ir::PoolingForm form, DType dtype, int64_t planes) {
  Job job(Skeleton::kPooling, {planes, kThreeTaps.image, kThreeTaps.image});
  job.kernel.form = static_cast<uint8_t>(form);
  job.AddOperand(ir::Source::kBuffer, dtype, Dense(job.shape));
  if (form == ir::PoolingForm::kRoute) {
    job.AddOperand(ir::Source::kBuffer, DType::kInt64, Dense(job.shape));
  }
  job.parameters = ToParameters(ir::Pooling{planes, kThreeTaps, kThreeTaps});
  return job;
}

Job ByteRanges(kernels::bytes::Form form, DType term) {
  constexpr int64_t kSize = 1 << 28;
  Job job(Skeleton::kBytes, {});
  job.kernel.form = static_cast<uint8_t>(form);
  for (int i = 0; i < kernels::bytes::kOperands; ++i) {
    job.AddOperand(ir::Source::kScalar, DType::kInt64, {});
  }
  job.parameters = ir::ToParameters(kernels::bytes::Job{
      job.kernel.form, 1, {kSize, kSize}, static_cast<int64_t>(term), SizeOf(term), 0});
  return job;
}

Job CircuitPacking(ir::CircuitForm form, const ir::Cells& cells) {
  Job job(Skeleton::kCircuit, {cells.count()});
  job.kernel.form = static_cast<uint8_t>(form);
  job.AddOperand(ir::Source::kBuffer,
                 form == ir::CircuitForm::kPack ? DType::kBool : DType::kUInt32, Dense(job.shape));
  job.parameters = ToParameters(cells);
  return job;
}

Job CircuitSteps(const ir::Cells& cells, int layers) {
  Job job(Skeleton::kCircuit, {cells.channels, cells.batch, cells.height, RowWords(cells)});
  job.kernel.form = static_cast<uint8_t>(ir::CircuitForm::kSteps);
  job.AddOperand(ir::Source::kBuffer, DType::kUInt32, Dense(job.shape));
  job.AddOperand(ir::Source::kScalar, DType::kUInt64, {});
  job.AddOperand(ir::Source::kScalar, DType::kInt64, {});
  ir::CircuitRun run = {.cells = cells, .steps = 100};
  const auto width = static_cast<int32_t>(ir::kWindowCells * cells.channels);
  for (int32_t i = 0; i < layers * width; ++i) {
    constexpr std::array kFunctions = {6, 1, 9, 6, 7};
    run.circuit.gates.push_back({kFunctions[i % 5], i, i / width * width + (i + 4) % width});
  }
  for (int32_t i = 0; i < cells.channels; ++i)
    run.circuit.outputs.push_back(layers * width + 9 * i);
  job.parameters = run.ToParameters();
  return job;
}

ir::GateNetwork Checkerboard(int64_t side) {
  ir::Dims update(10, 256);
  update.insert(update.end(), {128, 64, 32, 16, 8, 8});
  return {{1, side, side, 8}, 16, {8, 4, 2}, update};
}

Job Gates(ir::GatesForm form, DType dtype, const ir::GateNetwork& network) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> noise(0, 0.1);
  std::vector<double> coefficients;
  for (int64_t gate = 0; gate < network.gates(); ++gate) {
    // Nearly a, or nearly b.
    const double passes_a = random() % 2 == 0 ? 0.9 : 0;
    const auto [t00, t10, t01, t11] = std::array{noise(random), passes_a + noise(random),
                                                 0.9 - passes_a + noise(random), 1 - noise(random)};
    coefficients.insert(coefficients.end(), {t00, t10 - t00, t01 - t00, t00 - t01 - t10 + t11});
  }
  std::vector<int32_t> wires;
  for (const ir::GateLayer& layer : network.Layers()) {
    std::uniform_int_distribution<int32_t> input(0, static_cast<int32_t>(layer.inputs - 1));
    std::generate_n(std::back_inserter(wires), 2 * layer.gates, [&] { return input(random); });
  }

  const int64_t state = network.cells.count() * network.cells.channels;
  const int64_t result = network.cells.count() * network.outputs();
  const bool pulls_back = form == ir::GatesForm::kGradients;
  Job job(Skeleton::kGates, {pulls_back ? state + std::ssize(coefficients) : result});
  job.kernel.form = static_cast<uint8_t>(form);
  job.parameters = network.ToParameters();
  job.tolerance = dtype == DType::kFloat32 ? 1e-4 : 1e-12;
  // An operand's size is its own, so it is given as the reach of an index.
  const auto add = [&](DType type, int64_t size, Bytes data = {}) {
    job.AddOperand(
        ir::Source::kBuffer, type,
        {.index_stride = 1, .index_side = size, .low = 0, .high = 1, .data = std::move(data)});
  };
  add(dtype, state);
  add(dtype, std::ssize(coefficients),
      dtype == DType::kFloat32
          ? BytesOf(std::vector<float>(coefficients.begin(), coefficients.end()))
          : BytesOf(coefficients));
  add(DType::kInt32, std::ssize(wires), BytesOf(wires));
  job.AddOperand(ir::Source::kScalar, DType::kUInt64, {.scalar = random()});
  job.AddOperand(ir::Source::kScalar, DType::kInt64, {.scalar = 3});
  if (pulls_back) add(dtype, result);
  job.AddOperand(ir::Source::kErrorSlot, DType::kInt64, {});
  return job;
}

Job GridOp(kernels::grid::Op op, int64_t tasks, int room) {
  namespace grid = kernels::grid;
  const int words = RowWords(grid::kObjs, room);
  Job job(Skeleton::kGrid, {tasks, words});
  grid::Parameters parameters = {static_cast<int64_t>(op), tasks, words, {{tasks, words}}};
  if (op >= grid::Op::kScore) parameters.operands[2] = {tasks, int64_t{3} * grid::kStepWords};
  job.parameters = ir::ToParameters(parameters);
  return job;
}

Job TopK(DType dtype, const ir::Shape& shape, const View& x, int64_t k) {
  Job job(Skeleton::kTopK, shape, 1);
  job.AddOperand(ir::Source::kBuffer, dtype, x);
  job.k = k;
  ir::Shape result = shape;
  result.back() = k;
  job.output = Dense(result);
  return job;
}

Job Scan(ReduceOp op, DType dtype, const ir::Shape& shape, const View& x) {
  Job job(Skeleton::kScan, shape, 1);
  job.kernel.reduction = op;
  job.AddOperand(ir::Source::kBuffer, dtype, x);
  job.output = {x.strides};
  return job;
}

Job Sort(Skeleton skeleton, DType dtype, const ir::Shape& shape) {
  Job job(skeleton, shape, 1);
  job.output = Dense(shape);
  job.AddOperand(ir::Source::kBuffer, dtype, Dense(shape));
  return job;
}

Job Nonzero(int64_t size, int64_t k) {
  Job job(Skeleton::kNonzero, {size}, 1);
  job.AddOperand(ir::Source::kBuffer, kBool, {{1}});
  job.k = k;
  job.output = {{1}};
  return job;
}

}  // namespace tensord::test
