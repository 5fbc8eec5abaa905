// Kernels of the kinds that the planner makes, and some at its limits.
#pragma once

#include "kernels/bytes/job.h"
#include "kernels/grid/launch.h"
#include "kernels/ir/attention.h"
#include "kernels/ir/circuit.h"
#include "kernels/ir/convolution.h"
#include "kernels/ir/gates.h"
#include "kernels/ir/pooling.h"
#include "tests/kernels/job.h"

namespace tensord::test {

// x * s.
Job Scale(ir::DType dtype, const ir::Shape& shape, const View& x);
// a + b, with a dense output.
Job Add(ir::DType dtype, const ir::Shape& shape, const View& a, const View& b);
// Random bits plus x, with the element's position by these strides as the counter.
Job Noise(const ir::Shape& shape, const ir::Strides& positions);
// Every op that takes a float, once.
Job EveryFloatOp(ir::DType dtype, int64_t size);
// a * b where a's real part is the lesser, and otherwise a.
Job ComplexProduct(ir::DType dtype, const ir::Shape& shape, const View& a, const View& b);

// Of a table of `side` rows. `index` is over [count, width].
Job Take(ir::DType dtype, int64_t side, int64_t count, int64_t width, const View& index);
Job Put(ir::DType dtype, int64_t side, int64_t count, int64_t width, const View& index);
// Valid indices for a table of `side` rows, half of them negative.
View Indices(ir::Strides strides, int64_t side);

Job Reduction(ir::ReduceOp op, ir::DType dtype, const ir::Shape& shape, int column_rank,
              const View& x);

Job Softmax(ir::DType dtype, int64_t rows, int64_t columns);
Job Variance(ir::DType dtype, const ir::Shape& shape, int column_rank, const View& x);
Job LayerNorm(ir::DType dtype, int64_t rows, int64_t columns);
// x where its real part is its row's greatest, and otherwise the sums of the row's parts.
Job ComplexRow(ir::DType dtype, int64_t rows, int64_t columns);
// log(sum(exp(x))) - x[label], with a gather and a check for each row.
Job CrossEntropy(int64_t rows, int64_t columns);

// Every operand and instruction that a kernel may have. A row kernel spends them on reductions.
Job AtTheLimits(ir::Skeleton skeleton, int64_t rows, int64_t columns);
// As many sines, one after another, as a kernel may have.
Job Sines(int64_t size);

// Over [batch..., m, n, k]. The right operand is shared by the first batch axis.
Job Matmul(ir::DType dtype, const ir::Shape& shape, bool transpose_left = false,
           bool transpose_right = false);
// Of 12 heads in each of 2 sequences of 1,000 tokens. With strides alone, so it cannot be run.
Job Attention(ir::AttentionForm form, ir::DType dtype, int64_t depth,
              std::optional<ir::DType> mask = {});
// These slide 3x3 windows over images of 56x56. With strides alone too.
Job Convolution(ir::ConvolutionForm form, ir::DType dtype, int64_t batch, int64_t groups,
                int64_t channels_in_group);
Job Pooling(ir::PoolingForm form, ir::DType dtype, int64_t planes);
Job ByteRanges(kernels::bytes::Form form, ir::DType term = ir::DType::kUInt8);
Job CircuitPacking(ir::CircuitForm form, const ir::Cells& cells);
// Each layer has as many gates as the circuit has inputs.
Job CircuitSteps(const ir::Cells& cells, int layers);
// The published checkerboard model, on a square grid.
ir::GateNetwork Checkerboard(int64_t side);
// With random wires, and gates that keep signals between 0 and 1 without washing them out.
Job Gates(ir::GatesForm form, ir::DType dtype, const ir::GateNetwork& network);
// An op on a batch of sets with this room, or as many candidates of three steps. With sizes alone.
Job GridOp(kernels::grid::Op op, int64_t tasks, int room);
Job TopK(ir::DType dtype, const ir::Shape& shape, const View& x, int64_t k);
// The output has x's strides.
Job Scan(ir::ReduceOp op, ir::DType dtype, const ir::Shape& shape, const View& x);
// A kSort or a kArgSort.
Job Sort(ir::Skeleton skeleton, ir::DType dtype, const ir::Shape& shape);
Job Nonzero(int64_t size, int64_t k);

}  // namespace tensord::test
