// The one description of device work. It holds structure only: sizes, strides and scalar values
// are launch arguments, so one compilation serves them all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/ir/dtype.h"
#include "kernels/ir/routine.h"
#include "kernels/ir/scalar.h"

namespace tensord::ir {

// The planner splits a kernel at these.
inline constexpr int kMaxInstructions = 512;
inline constexpr int kMaxOperands = 64;
inline constexpr int64_t kMaxRowLength = 16384;
inline constexpr int kMostTogether = 48;

// A launch's shape is a list of row axes followed by a list of column axes.
enum class Skeleton : uint8_t {
  // Runs the program on each element. There are no column axes.
  kMap,
  // The same, but the last instruction is a kScatter. Where indices repeat, the last element wins.
  kScatter,
  // The program has one kReduce and no kExpand. Rows have any length.
  kReduce,
  // The program reduces and expands freely. Rows have at most kMaxRowLength elements.
  kRow,
  // No program. Two operands, over the shape [batch..., m, n, k]: one never moves along n, the
  // other never along m, and each has a stride of 1 and a positive one on its two matrix axes.
  // The output is dense. 16-bit floats add up in float32, and are rounded once.
  kMatmul,
  // No program. One operand with one column axis; the int64 output is dense, with LaunchArgs::k
  // positions for each row: the greatest first (NaN above all), and of equals the earliest.
  kTopK,
  // No program. One operand with one column axis; the output has its shape and dtype, and any
  // strides. Each element is the `reduction`, a sum or a product, of its row up to and with it.
  kScan,
  // No program. One dense operand of uint32 or uint64, with one column axis. The output is dense,
  // with each row in ascending order.
  kSort,
  // The same, but the int64 output has their positions in the row: of equals, the earliest first.
  kArgSort,
  // No program. One dense operand of booleans, with one column axis and no other. The dense int64
  // output has the positions, ascending, of the LaunchArgs::k that are true.
  kNonzero,
  // No program. Values, int64 indices and the order that sorts those, with one column axis. Adds
  // each value to the output, moved by its index times the index stride. Those that meet add up as
  // in a sum. The host may get no order; LaunchArgs::k is then the indexed side.
  kScatterAdd,
  // No program. A `routine` on dense operands, with a dense output. The shape is that of the first
  // operand, and has no row axes. Only the host runs these. A matrix that does not allow it
  // fails the launch with FAILED_PRECONDITION.
  kRoutine,

  // The special kernels, each described by the header of its name. No program. The output is dense,
  // and the shape is its own. Each operand has the strides of its own axes. LaunchArgs::k is
  // roughly the work for each element.
  kConvolution,
  kPooling,
  kAttention,
  // The operands of these are dense, but a constant of no axes comes as a scalar.
  kGates,
  kCircuit,
  kGrid,  // kernels/grid/job.h
  kBytes,
  kCustom,
};

// Up to kMostTogether launches of such a kernel may run as one.
constexpr bool SharesLaunches(Skeleton skeleton) { return skeleton == Skeleton::kGrid; }
constexpr bool IsSpecial(Skeleton skeleton) { return skeleton >= Skeleton::kConvolution; }
constexpr bool HasDenseOperands(Skeleton skeleton) { return skeleton >= Skeleton::kGates; }

std::string_view Name(Skeleton skeleton);

enum class Source : uint8_t {
  kBuffer,
  kScalar,     // One value for every element.
  kPosition,   // The element's offset itself, as int64: a buffer that needs no memory.
  kErrorSlot,  // One int64 in a buffer, for kCheckIndex or a special kernel.
};

struct Operand {
  Source source;
  DType dtype;
};

// One step of a straight-line program, whose last value is the output.
struct Instruction {
  enum class Kind : uint8_t {
    kLoad,     // `operand`, at this element or row.
    kGather,   // `operand`, moved by args[0] times its index stride.
    kScalar,   // `op` of args. kCheckIndex reports to `operand`.
    kReduce,   // `reduction` of args[0] over each row.
    kExpand,   // The per-row args[0], for each element of the row.
    kScatter,  // Stores args[0] in the output, moved by args[1] times its index stride.
  };

  Kind kind;
  DType dtype;
  // Has one value for each row, rather than for each element.
  bool per_row = false;
  ScalarOp op = ScalarOp::kCast;
  ReduceOp reduction = ReduceOp::kSum;
  uint16_t operand = 0;
  // Positions of earlier instructions.
  absl::InlinedVector<uint16_t, 4> args;
};

struct Kernel {
  Skeleton skeleton = Skeleton::kMap;
  std::vector<Operand> operands;
  std::vector<Instruction> program;
  ReduceOp reduction = ReduceOp::kSum;
  Routine routine{};
  // Which of a special kernel's forms it is.
  uint8_t form = 0;
  // A float32 product may round its operands to 10 bits of mantissa.
  bool tf32 = false;

  // Equal for equal kernels, and for no others.
  std::string Key() const;
};

}  // namespace tensord::ir
