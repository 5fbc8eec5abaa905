#include "kernels/cpu/native/term.h"

#include <hwy/base.h>

#include <bit>
#include <numbers>
#include <utility>

namespace tensord::kernels::cpu::native {
namespace {

using Op = Node::Op;
using Floats = Term;

Term Make(Op op, std::vector<Term> args, uint32_t detail = 0) {
  return std::make_shared<Node>(Node{op, detail, std::move(args)});
}

Term Bits(uint32_t bits) { return Make(Op::kConstant, {}, bits); }
Term Splat(float value) { return Bits(std::bit_cast<uint32_t>(value)); }
constexpr uint32_t kSign = 1U << 31;

Term operator+(const Term& a, const Term& b) { return Make(Op::kAdd, {a, b}); }
Term operator-(const Term& a, const Term& b) { return Make(Op::kSubtract, {a, b}); }
Term operator*(const Term& a, const Term& b) { return Make(Op::kMultiply, {a, b}); }
Term operator/(const Term& a, const Term& b) { return Make(Op::kDivide, {a, b}); }
Term MulAdd(const Term& a, const Term& b, const Term& c) { return Make(Op::kMulAdd, {a, b, c}); }
Term NegMulAdd(const Term& a, const Term& b, const Term& c) {
  return Make(Op::kNegMulAdd, {a, b, c});
}
Term Abs(const Term& x) { return Make(Op::kAnd, {x, Bits(~kSign)}); }
Term CopySign(const Term& x, const Term& sign) {
  return Make(Op::kMergeBits, {x, sign, Bits(kSign)});
}
Term AtMost(const Term& x, float limit) { return Make(Op::kLesser, {Splat(limit), x}); }
Term AtLeast(const Term& x, float limit) { return Make(Op::kGreater, {Splat(limit), x}); }
Term IfAbove(const Term& x, float limit, const Term& yes, const Term& no) {
  return Make(Op::kSelect, {Splat(limit), x, yes, no}, Node::kLess);
}
Term PowerOfTwo(const Term& exponent) { return Make(Op::kPowerOfTwo, {exponent}); }
Term TimesPowerOfTwo(const Term& x, const Term& n) { return Make(Op::kTimesPowerOfTwo, {x, n}); }

#include "kernels/cpu/loops/elementary-inl.h"

Term KeepingNan(Op extreme, const Term& a, const Term& b) {
  return Make(Op::kSelect, {a, a, a, Make(extreme, {a, b})}, Node::kUnordered);
}

}  // namespace

bool HasTerm(ir::ScalarOp op) {
  using enum ir::ScalarOp;
  return (op >= kAdd && op <= kDivide) || op == kNegate || op == kAbs || op == kSqrt ||
         op == kMinimum || op == kMaximum || op == kExp || op == kTanh || op == kErf;
}

Term TermOf(ir::ScalarOp op, std::span<const Term> args) {
  using enum ir::ScalarOp;
  const Term& a = args.front();
  const Term& b = args.back();
  // clang-format off
  switch (op) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kNegate: return Make(Op::kXor, {a, Bits(kSign)});
    case kAbs: return Abs(a);
    case kSqrt: return Make(Op::kSqrt, {a});
    case kMinimum: return KeepingNan(Op::kLesser, a, b);
    case kMaximum: return KeepingNan(Op::kGreater, a, b);
    case kExp: return AnyExp(a);
    case kTanh: return Tanh(a);
    case kErf: return Erf(a);
    default: return nullptr;
  }
  // clang-format on
}

Term SelectBy(ir::ScalarOp comparison, std::vector<Term> args) {
  using enum ir::ScalarOp;
  const Node::Comparison code = comparison == kEqual      ? Node::kEqual
                                : comparison == kNotEqual ? Node::kNotEqual
                                : comparison == kLess     ? Node::kLess
                                                          : Node::kLessEqual;
  return Make(Op::kSelect, std::move(args), code);
}

}  // namespace tensord::kernels::cpu::native
