// The inner loops. Each is compiled for every instruction set that Highway targets, and these
// functions return the best one for this processor.
#pragma once

#include <cstdint>

#include "kernels/ir/dtype.h"
#include "kernels/ir/scalar.h"

// Before a loop whose output may be an input, but never overlaps one in any other way.
#ifdef __clang__
#define TENSORD_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TENSORD_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace tensord::kernels::cpu {

// A complex128, for what only moves it.
struct Bits128 {
  uint64_t words[2];
};

// Calls `visit` with a zero of a type that holds any element of `size` bytes.
template <typename Visitor>
auto DispatchBits(int size, Visitor visit) {
  return size == sizeof(Bits128) ? visit(Bits128{}) : ir::DispatchSize(size, visit);
}

// out[i] = op(in[0][i], in[1][i], ...). `out` may equal an input of the same element size.
using Loop = void (*)(void* out, void* const* in, int64_t count);

Loop FindCast(ir::DType from, ir::DType to);
// `dtype` is that of the op's last argument. Each gives null for an op that another has.
// kCheckIndex takes its error slot as a third input.
Loop FindArithmetic(ir::ScalarOp op, ir::DType dtype);
Loop FindMath(ir::ScalarOp op, ir::DType dtype);

enum class Arithmetic : uint8_t { kNone, kAdd, kSubtract, kSubtractFrom, kMultiply, kDivide };

struct PairLoops {
  Loop plain;
  // Stores as StreamCopy does.
  Loop streaming;
};

// second(first(in[0], in[1]), in[2]) on float32 or float64. `first` is add, subtract, multiply or
// divide; `second` is anything but divide.
PairLoops FindPair(Arithmetic first, Arithmetic second, ir::DType dtype);

// A matrix of elements, with strides counted in elements.
struct Block {
  void* data;
  int64_t row_stride;
  int64_t stride;
};

using CopyLoop = void (*)(Block to, Block from, int64_t rows, int64_t columns);
CopyLoop FindCopy(int element_size);

// A copy that leaves the cache alone. Call FinishStreaming before another thread reads the result.
void StreamCopy(void* to, const void* from, int64_t bytes);
void FinishStreaming();

// Unfinished reductions, as two arrays with room for 8 bytes a reduction.
struct Partials {
  void* value;
  void* extra;
};

// Give each reduction its elements in order of position.
struct Reducer {
  void (*start)(Partials partials, int64_t count);
  // Reduction r takes the whole of dense row r, whose first element is at `position`.
  void (*fold)(Partials partials, const void* x, int64_t rows, int64_t columns, int64_t position);
  // The same, for a matrix of dense columns that start `pitch` elements apart.
  void (*absorb)(Partials partials, const void* x, int64_t pitch, int64_t rows, int64_t columns,
                 int64_t position);
  void (*merge)(Partials partials, Partials later, int64_t count);
  void (*finish)(void* out, Partials partials, int64_t count);
  // Merging could change more than the rounding, so a row must not be cut.
  bool in_order;
};

// A sum of booleans is an int64.
Reducer FindReducer(ir::ReduceOp op, ir::DType dtype);
// Its part for the ops that compare.
Reducer FindExtreme(ir::ReduceOp op, ir::DType dtype);

// A reducer that also gives its result so far after each element.
struct Scanner : Reducer {
  // Over dense rows, and over dense columns. `out` is laid out like x.
  void (*along)(Partials partials, void* out, const void* x, int64_t rows, int64_t columns);
  void (*across)(Partials partials, void* out, const void* x, int64_t rows, int64_t columns);
};

// For a sum or a product.
Scanner FindScanner(ir::ReduceOp op, ir::DType dtype);

// out[i * out_stride] = line i . vector, for `count` dense lines of `length` floats.
struct Dots {
  int64_t count;
  int64_t length;
  const void* lines;
  int64_t line_stride;
  const void* vector;
  void* out;
  int64_t out_stride;
};

void ComputeDots(const Dots& dots, ir::DType dtype);

// c[m, n] = a[m, k] b[k, n], of floats, for a `b` that fits the second-level cache.
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Block a;
  Block b;
  Block c;
  // To what `c` has.
  bool adds = false;
  // It copies `b` into a better order first. Otherwise the rows of `b` must be dense.
  bool packs = true;
};

void ComputeProduct(const Product& product, ir::DType dtype);

// The first position of x that holds NaN or more than *threshold; `count` if there is none.
using SearchLoop = int64_t (*)(const void* x, int64_t count, const void* threshold);
SearchLoop FindSearch(ir::DType dtype);

inline constexpr int64_t kShortRow = 256;

// On unsigned keys of 4 or 8 bytes.
struct SortLoops {
  // Copies the keys that are at most `pivot` to the front of `out` and the rest to its back, and
  // says how many the former are.
  int64_t (*partition)(void* out, const void* keys, int64_t count, uint64_t pivot);
  // Dense rows of at most kShortRow keys. `out` may equal `keys`.
  void (*sort_short_rows)(void* out, const void* keys, int64_t rows, int64_t columns);
};

SortLoops FindSortLoops(int key_size);

int64_t CountTrue(const uint8_t* mask, int64_t count);
// The same, and lists each as `first` plus its position. It may write to all `count` of `out`.
int64_t ListTrue(int64_t* out, const uint8_t* mask, int64_t count, int64_t first);

}  // namespace tensord::kernels::cpu
