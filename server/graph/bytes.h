// Fills, copies, searches and reductions over ranges whose place and length may depend on data.
//
// A buffer has any shape and any dtype that is not complex, and counts as the row-major vector of
// its elements. Two buffers have one dtype. Offsets and counts are in elements, and broadcast
// together: there is a range for each element of that shape, and a reader's result has that shape.
// A range that is not inside its buffer fails the op. None of these has a gradient.
#pragma once

#include <cstdint>
#include <variant>

#include "server/graph/graph.h"

namespace tensord::graph {

// A number, or integers on the device. Neither is structure, but where all are numbers they are
// checked here and now.
using Amount = std::variant<int64_t, Value>;

struct Cursor {
  Value buffer;
  Amount offset;
};

// These give the whole buffer. Each is an update, and writes in place as any does. Where the ranges
// of one meet, the last wins.

// `value` has the buffer's dtype, and broadcasts with the amounts.
Value FillRange(const Cursor& to, Value value, const Amount& count);

enum class Overlap : uint8_t { kAllowed, kFails };
// All is read before anything is written. Only ranges of the same node can overlap.
Value CopyRange(const Cursor& to, const Cursor& from, const Amount& count,
                Overlap overlap = Overlap::kAllowed);

// These look at bits, so -0.0 is not a zero, and cost only as much as they pass over. The result is
// the int64 number of elements before the first such place, or `count` if there is none.
Value FindZero(const Cursor& x, const Amount& count);
Value FindDifference(const Cursor& a, const Cursor& b, const Amount& count);
Value FindDifferenceOrZero(const Cursor& a, const Cursor& b, const Amount& count);
// It fails if there is no zero before the buffer's end.
Value StringLength(const Cursor& x);

// Of uint8 buffers: the int32 difference of the first unequal bytes, or 0.
Value CompareRanges(const Cursor& a, const Cursor& b, const Amount& count);
Value CompareStrings(const Cursor& a, const Cursor& b);

// The sum, minimum or maximum of `count` terms, which are integers or floats at least as wide as an
// element and need not be aligned. A sum of integers has 64 bits; any other result has the terms'
// dtype. A minimum or maximum of none fails.
Value ReduceRange(ir::ReduceOp reduction, const Cursor& x, const Amount& count, ir::DType term);

}  // namespace tensord::graph
