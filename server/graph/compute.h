// Primitives that compute, and the operators that formulas are written with. Operands have one
// dtype and are broadcast together. 16-bit floats are widened here and rounded after each op, so
// no back end needs arithmetic on them. Nor on complex numbers, which are taken apart.
#pragma once

#include <initializer_list>

#include "absl/functional/function_ref.h"
#include "kernels/ir/routine.h"
#include "server/graph/graph.h"
#include "server/graph/literal.h"
#include "server/graph/views.h"

namespace tensord::graph {

// Rejects a cast that would drop imaginary parts.
Value Cast(Value x, ir::DType dtype);
Value Bitcast(Value x, ir::DType dtype);
// Into storage of its own, even if x is a view.
Value Copy(Value x);
// x, or a copy if it may lie in any other order.
inline Value RowMajor(Value x) { return x.node().row_major ? x : Copy(x); }
// To the device of the graph's target, unless x is there.
Value Transfer(Value x);
// float32 for a 16-bit float; anything else as it is.
Value Widen(Value x);
// Complex numbers may be selected, and have the ops that ComplexMap lists.
Value Map(ir::ScalarOp op, std::initializer_list<Value> operands);

// A real number is its own real part and conjugate, and has the imaginary part 0.
Value Real(Value x);
Value Imag(Value x);
Value Conj(Value x);
Value Complex(Value real, Value imag);

// A constant of x's dtype.
inline Value Like(Value x, const Literal& literal) {
  return Constant(x.graph(), literal, x.dtype());
}

inline Value operator+(Value a, Value b) { return Map(ir::ScalarOp::kAdd, {a, b}); }
inline Value operator-(Value a, Value b) { return Map(ir::ScalarOp::kSubtract, {a, b}); }
inline Value operator*(Value a, Value b) { return Map(ir::ScalarOp::kMultiply, {a, b}); }
inline Value operator/(Value a, Value b) { return Map(ir::ScalarOp::kDivide, {a, b}); }
inline Value operator-(Value x) { return Map(ir::ScalarOp::kNegate, {x}); }
inline Value operator&(Value a, Value b) { return Map(ir::ScalarOp::kAnd, {a, b}); }
inline Value operator|(Value a, Value b) { return Map(ir::ScalarOp::kOr, {a, b}); }
inline Value operator^(Value a, Value b) { return Map(ir::ScalarOp::kXor, {a, b}); }
inline Value operator~(Value x) { return Map(ir::ScalarOp::kNot, {x}); }
inline Value Equal(Value a, Value b) { return Map(ir::ScalarOp::kEqual, {a, b}); }
inline Value NotEqual(Value a, Value b) { return Map(ir::ScalarOp::kNotEqual, {a, b}); }
inline Value IsNan(Value x) { return NotEqual(x, x); }
inline Value LessEqual(Value a, Value b) { return Map(ir::ScalarOp::kLessEqual, {a, b}); }
inline Value Maximum(Value a, Value b) { return Map(ir::ScalarOp::kMaximum, {a, b}); }
inline Value Minimum(Value a, Value b) { return Map(ir::ScalarOp::kMinimum, {a, b}); }
// Of signed, floating or complex numbers.
inline Value Abs(Value x) { return Map(ir::ScalarOp::kAbs, {x}); }
inline Value Less(Value a, Value b) { return Map(ir::ScalarOp::kLess, {a, b}); }
inline Value Exp(Value x) { return Map(ir::ScalarOp::kExp, {x}); }
inline Value Log(Value x) { return Map(ir::ScalarOp::kLog, {x}); }
inline Value Sqrt(Value x) { return Map(ir::ScalarOp::kSqrt, {x}); }
inline Value Select(Value condition, Value if_true, Value if_false) {
  return Map(ir::ScalarOp::kSelect, {condition, if_true, if_false});
}

// The axes stay, as sides of 1. Only a sum or a product may be of no elements, or of complex ones.
Value Reduce(ir::ReduceOp reduction, Value x, ir::Dims axes);
// The running sum or product.
Value Scan(ir::ReduceOp reduction, Value x, int axis);

// Whether a product of x may round it to 10 bits of mantissa.
bool MayUseTf32(Value x);
// Both have a rank of 2 or more, and sides that chain.
Value Matmul(Value left, Value right);
// Positions of the k greatest elements on the last axis.
Value TopK(Value x, int64_t k);
// Along the last axis of uint32 or uint64 keys.
Value SortKeys(Value keys);
Value ArgSortKeys(Value keys);
// The row-major positions where `mask` is true. Exactly `count` must be.
Value Nonzero(Value mask, int64_t count);
// Moves x to the host, builds a result from it there, and brings that back.
Value OnHost(Value x, absl::FunctionRef<Value(Value)> build);
// On the host, to which the operands are moved and from which the result returns. `parameter`
// reaches the routine as LaunchArgs::k.
Value RunRoutine(ir::Routine routine, std::initializer_list<Value> operands,
                 const ir::TensorType& result, int64_t parameter = 0);

// Integers as int64 positions on an axis of x. One out of range fails the op when it runs.
Value CheckIndex(Value index, Value x, int axis);
// int64 numbers that are not negative. One that is not below `limit` becomes 0, and fails the op.
Value CheckBelow(Value numbers, int64_t limit, Complaint complaint, const ir::Dims& parameters);
// `position` is in range, has x's rank, and broadcasts with x on every other axis.
Value Gather(Value x, Value position, int axis);
// The same, but `position` may not widen x; `value` broadcasts to what Gather would give.
Value Scatter(Value x, Value value, Value position, int axis);

}  // namespace tensord::graph
