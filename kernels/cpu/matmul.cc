// Cuts a batch of products into blocks of the result, one task each.
#include <algorithm>

#include "kernels/cpu/accessor.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

// The launch's last three axes, counted from the end.
constexpr int kM = 3;
constexpr int kN = 2;
constexpr int kK = 1;

int64_t FromEnd(const ir::Dims& dims, int axis) { return dims[dims.size() - axis]; }

// One operand's matrices.
class Stack {
 public:
  Stack(const Argument& argument, int element_size, const ir::Shape& batch, int rows, int columns)
      : data_(Data(*argument.memory)),
        element_size_(element_size),
        row_stride_(FromEnd(*argument.strides, rows)),
        column_stride_(FromEnd(*argument.strides, columns)),
        starts_(argument, element_size, batch,
                {argument.strides->begin(), argument.strides->begin() + batch.size()}) {}

  Block At(int64_t matrix, int64_t row, int64_t column) const {
    int64_t offset = 0;
    starts_.LoadPositions({matrix, 1}, &offset);
    offset += row * row_stride_ + column * column_stride_;
    return {data_ + offset * element_size_, row_stride_, column_stride_};
  }

 private:
  std::byte* data_;
  int element_size_;
  int64_t row_stride_;
  int64_t column_stride_;
  Accessor starts_;
};

// Moves trailing batch axes into m while that changes nothing, as for a batch of inputs and one
// matrix of weights.
void FoldBatch(const LaunchArgs& args, ir::Shape& batch, int64_t& m) {
  const ir::Strides& a = *args.operands[0].strides;
  const ir::Strides& b = *args.operands[1].strides;
  while (!batch.empty() && m > 1 && FromEnd(a, kK) == 1 && b[batch.size() - 1] == 0 &&
         a[batch.size() - 1] == m * FromEnd(a, kM)) {
    m *= batch.back();
    batch.pop_back();
  }
}

struct Blocking {
  int64_t rows;
  int64_t columns;
};

// Blocks shrink only to give threads something to share. Each packs its columns of the right
// operand anew, so narrower ones cost little, and lower ones more.
Blocking ChooseBlocks(int64_t matrices, int64_t m, int64_t n, int64_t k, bool streams) {
  // A long sum is added up beside the block, in doubles.
  const int64_t longest = k > kLongestFloatSum ? 1024 : 2048;
  // What streams from memory must come in long runs.
  const int64_t narrowest = streams ? 2048 : 128;
  constexpr int64_t kLowest = 64;
  constexpr int64_t kWantedTasks = 8;
  constexpr int64_t kLeastWork = 1 << 22;
  // A thin product is bound by memory, which makes it cost about what this side would.
  constexpr int64_t kThin = 16;
  Blocking block = {m, n};
  while (true) {
    const int64_t tasks = matrices * CeilDiv(m, block.rows) * CeilDiv(n, block.columns);
    const double work = static_cast<double>(std::max(block.rows, kThin)) *
                        static_cast<double>(std::max(block.columns, kThin) * k);
    const bool too_few = tasks < kWantedTasks;
    if (work < 2 * kLeastWork) return block;
    if (block.columns > std::max(narrowest, too_few ? 0 : longest)) {
      block.columns = RoundUp(CeilDiv(block.columns, 2), 64);
    } else if (block.rows > (too_few ? kLowest : longest)) {
      block.rows = RoundUp(CeilDiv(block.rows, 2), 12);
    } else {
      return block;
    }
  }
}

class MatmulProgram final : public CpuProgram {
 public:
  explicit MatmulProgram(ir::DType dtype) : size_(SizeOf(dtype)), gemm_(FindGemm(dtype)) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    ir::Shape batch(args.shape.begin(), args.shape.end() - kM);
    int64_t m = FromEnd(args.shape, kM);
    const int64_t n = FromEnd(args.shape, kN);
    const int64_t k = FromEnd(args.shape, kK);
    FoldBatch(args, batch, m);
    const Stack a(args.operands[0], size_, batch, kM, kK);
    const Stack b(args.operands[1], size_, batch, kK, kN);
    const Stack c(args.output, size_, batch, kM, kN);

    const int64_t matrices = ir::ElementCount(batch);
    const Blocking block = ChooseBlocks(matrices, m, n, k, Streams(m, b.At(0, 0, 0)));
    const int64_t across = CeilDiv(n, block.columns);
    const int64_t per_matrix = CeilDiv(m, block.rows) * across;
    const int64_t blocks = matrices * per_matrix;
    const int64_t task = CeilDiv(kTaskWork, block.rows * block.columns * k + 1024);

    crew.ForEach(CeilDiv(blocks, task), [&](int64_t index) {
      for (int64_t i = index * task; i < std::min(blocks, (index + 1) * task); ++i) {
        const int64_t matrix = i / per_matrix;
        const int64_t row = i % per_matrix / across * block.rows;
        const int64_t column = i % across * block.columns;
        gemm_({std::min(block.rows, m - row), std::min(block.columns, n - column), k,
               a.At(matrix, row, 0), b.At(matrix, 0, column), c.At(matrix, row, column)},
              crew);
      }
    });
  }

 private:
  int size_;
  GemmFunction gemm_;
};

}  // namespace

std::unique_ptr<CpuProgram> CompileMatmul(ir::DType dtype) {
  return std::make_unique<MatmulProgram>(dtype);
}

}  // namespace tensord::kernels::cpu
